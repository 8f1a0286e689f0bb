import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qrdjax as qj
from qrdjax.games import _files, _nfg

HEAD = 'NFG 1 R "t" { "A" "B" } { 2 2 }\n'
LABELLED = """NFG 1 R "Café \\"{1, 2}\\"" { "Zoë" "李" }
{ { "up" "mid" "" } { "}" "b b" } }
"a comment {
on two lines"
{ { "x}" 1/4, -3 } { "unused" 9 9 } { "" 2E1,-.5 } }
3 0 1
1 3 0
"""
LABELLED_PAYOFFS = [[[20, 0.25], [0, 20], [0.25, 0]], [[-0.5, -3], [0, -0.5], [-3, 0]]]


@pytest.fixture
def load(tmp_path):
    def load(content, name="game.nfg"):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return qj.load_game(path)

    return load


def written(payoffs, outcomes):
    """The .nfg text of an array, with the first player's action changing fastest."""
    players, *shape = payoffs.shape
    cells = [payoffs[(slice(None), *cell[::-1])].tolist() for cell in np.ndindex(*shape[::-1])]
    head = 'NFG 1 D "" { ' + '"" ' * players + "} { " + " ".join(map(str, shape)) + " }\n"
    if not outcomes:
        return head + "\n".join(" ".join(map(repr, cell)) for cell in cells)
    listed = "\n".join('{ "" ' + ", ".join(map(repr, cell)) + " }" for cell in cells[::-1])
    return head + "{\n" + listed + "\n}\n" + " ".join(map(str, range(len(cells), 0, -1)))


def test_the_first_players_action_changes_fastest(load):
    game = load('NFG 1 R "t" { "A" "B" } { 2 3 } 1 -1 2 -2 3 -3 4 -4 5 -5 6 -6')
    assert game.payoffs.tolist() == [[[1, 3, 5], [2, 4, 6]], [[-1, -3, -5], [-2, -4, -6]]]
    assert game.actions == (("1", "2"), ("1", "2", "3"))


@pytest.mark.parametrize(
    "saved",
    [
        LABELLED,
        "\ufeff" + LABELLED,
        LABELLED.replace("\n", "\r\n"),
        LABELLED.replace("\n", "\r"),
        "\n\n" + LABELLED.replace("\n", "\t\xa0 "),
        LABELLED.replace("{ {", "{{").replace('" }', '"}').rstrip(),
    ],
    ids=["clean", "bom", "crlf", "cr", "one-line", "tight"],
)
def test_outcomes_and_names_however_the_file_was_saved(load, saved):
    game = load(saved)
    assert game.payoffs.tolist() == LABELLED_PAYOFFS
    assert (game.title, game.players) == ('Café "{1, 2}"', ("Zoë", "李"))
    assert game.actions == (("up", "mid", "3"), ("}", "b b"))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.booleans(), st.integers(0, 99))
def test_any_shape_is_read_back_exactly(shape, outcomes, seed):
    payoffs = np.random.default_rng(seed).normal(size=(len(shape), *shape)) * 10.0 ** (seed - 50)
    assert np.array_equal(_nfg.parse_nfg(written(payoffs, outcomes))[0], payoffs)


@pytest.mark.parametrize("outcomes", [False, True])
def test_a_file_of_many_batches(load, outcomes):
    payoffs = np.random.default_rng(0).normal(size=(2, 300, 170))
    text = written(payoffs, outcomes)
    assert np.array_equal(load(text).payoffs, payoffs)
    number = repr(payoffs[0, 7, 90].item())
    line = text[: text.index(number)].count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line}: .*'oops'"):
        load(text.replace(number, "oops"))


def test_number_forms(load):
    game = load(HEAD + f"1/3 -5/2 .5 -.5 1e+2 2E3 {10**400}/{4 * 10**400} 7.")
    assert game.payoffs.ravel("F").tolist() == [1 / 3, -2.5, 0.5, -0.5, 100, 2000, 0.25, 7]


def test_an_empty_list_of_outcomes_pays_nothing(load):
    assert not load(HEAD + "{ } 0 0 0 0").payoffs.any()


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        (b"\0" * 100, "binary"),
        (LABELLED.encode("utf-16"), "UTF-8"),
        ("1,2\n3,4", "begins with 'NFG 1 R'"),
        ('EFG 2 R "tree"', "game tree"),
        ('NFG 2 R "t"', "expected '1', but found '2'"),
        ('NFG 1 R "t', "never closed"),
        ('NFG 1 R "t" { "A"', "end of the file"),
        ('NFG 1 R "t" { } { }', "0 players"),
        ('NFG 1 R "t" {' + ' "p"' * 70 + " } {" + " 1" * 70 + " }", "70 players"),
        ('NFG 1 R "t" { "A" "B" } { 2 } 1 2', "2 players, but found them for 1"),
        ('NFG 1 R "t" { "A" "B" } { 2 0 }', "player 2 has no strategies"),
        ('NFG 1 R "t" { "A" "B" } { 2 -2 }', "count of strategies, but found '-2'"),
        ('NFG 1 R "t" { "A" "B" } { 1 { "a" } } 1 1', "mixed"),
        (HEAD, "expected 8 payoffs .* found 0"),
        (HEAD + "1 " * 7, "expected 8 payoffs .* found 7"),
        (HEAD + "1 " * 9, "expected 8 payoffs .* found 9"),
        (HEAD + "1,5 " * 4, "decimal points"),
        *(
            (HEAD + "1 " * 7 + "\n" + word, f"line 3: .*'{word}'")
            for word in ("nan", "inf", "1e999", "1/0", "1/2/3", "1_0", "0x1", "two", "}")
        ),
        (HEAD + '{ { "" 1 2 3 } } 1 1 1 1', "expected 2 payoffs in an outcome.* found 3"),
        (HEAD + '{ { "" 1 nan } } 1 1 1 1', "finite payoff, but found 'nan'"),
        (HEAD + "{ { 1 2 } } 1 1 1 1", "outcome's name"),
        (HEAD + '{ { "" 1 2', "end of the file"),
        (HEAD + '{ { "" 1 2 } 1 1 1 1', "'}' after the last"),
        (HEAD + '{ { "" 1 2 } } 1 1 1', "expected 4 outcome numbers .* found 3"),
        (HEAD + '{ { "" 1 2 } } 1 1 1 1 1', "expected 4 outcome numbers .* found 5"),
        *(
            (HEAD + '{ { "" 1 2 } } 1 1 1 ' + word, f"from 0 to 1, but found '{word}'")
            for word in ("2", "-1", "0.5")
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(load, content, cause):
    with pytest.raises(ValueError, match=f"game.nfg: .*{cause}"):
        load(content)


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(LABELLED.rstrip())):
        with pytest.raises(ValueError, match="line|expected"):
            _nfg.parse_nfg(LABELLED[:length])


@settings(max_examples=200)
@given(st.integers(0, len(LABELLED)), st.integers(0, 3), st.text('{}" \\,/-.e10', max_size=3))
def test_a_typo_gives_a_whole_game_or_a_value_error(at, removed, added):
    try:
        payoffs, names = _nfg.parse_nfg(LABELLED[:at] + added + LABELLED[at + removed :])
    except ValueError:
        return
    assert np.isfinite(payoffs).all() and len(payoffs) == len(names["players"])


def test_paths_that_are_not_game_files(tmp_path):
    for path, cause in [
        (tmp_path / "gone.nfg", "no such file"),
        (tmp_path, "directory"),
        (3, "int"),
    ]:
        with pytest.raises(ValueError, match=cause):
            qj.load_game(path)


def test_sizes_are_refused_before_anything_is_allocated(load, tmp_path, monkeypatch):
    with open(tmp_path / "big.npy", "wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2, 4000, 4000)}
        np.lib.format.write_array_header_1_0(stream, header)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="20,000,000"):
            load('NFG 1 R "t" { "A" "B" } { 4000 4000 } 1 2')
        with pytest.raises(ValueError, match="32,000,000 payoffs.*20,000,000"):
            qj.load_game(tmp_path / "big.npy")
        with pytest.raises(ValueError, match="expected 18,000,000 payoffs .* found 2"):
            load('NFG 1 R "t" { "A" "B" } { 3000 3000 } 1 2')
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(_files, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="bytes; the limit is 10"):
        load(LABELLED)


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "i1", "u8"])
@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, dtype, order):
    payoffs = np.arange(12).reshape(2, 2, 3)
    np.save(tmp_path / "game.npy", payoffs.astype(dtype, order=order))
    assert np.array_equal(qj.load_game(str(tmp_path / "game.npy")).payoffs, payoffs)


@pytest.mark.parametrize(
    "array, edit, cause",
    [
        (np.ones((2, 2, 2)), lambda raw: raw[:-8], "expected 8 payoffs .* for 7"),
        (np.ones((2, 2, 2)), lambda raw: raw + raw, "expected 8 payoffs .* for 32"),
        (np.ones((2, 2, 2)), lambda raw: raw[:20], "cut short"),
        (np.ones((2, 2, 2)), lambda raw: b"", "not an .npy"),
        (np.ones((2, 2, 2), object), bytes, "pickled"),
        (np.ones((2, 2, 2), complex), bytes, "real numbers"),
        (np.ones((3, 3)), bytes, r"shape \(3, 3\)"),
        (np.full((2, 2, 2), np.nan), bytes, "finite"),
    ],
)
def test_a_bad_npy_is_refused(load, tmp_path, array, edit, cause):
    np.save(tmp_path / "good.npy", array)
    with pytest.raises(ValueError, match=f"game.npy: .*{cause}"):
        load(edit((tmp_path / "good.npy").read_bytes()), "game.npy")


def test_the_nashpy_recipe():
    import nashpy

    other = nashpy.Game(*np.random.default_rng(0).normal(size=(2, 2, 3)))
    game, profile = qj.Game.bimatrix(*other.payoff_matrices), ([0.2, 0.8], [0.1, 0.3, 0.6])
    assert game.welfare(profile) == pytest.approx(other[profile].sum())
    assert np.array_equal(game.payoffs, other.payoff_matrices)


@pytest.mark.parametrize("name", ["matrix_bos", "matching_pennies_3p", "blotto(coins=3,fields=2)"])
def test_the_open_spiel_recipe(name):
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python.egt.utils import game_payoffs_array

    other = pyspiel.load_game(name)
    game = qj.Game(game_payoffs_array(other))
    for actions in np.ndindex(*game.shape):
        state = other.new_initial_state()
        state.apply_actions(list(actions))
        assert game.payoffs[(slice(None), *actions)].tolist() == state.returns()
