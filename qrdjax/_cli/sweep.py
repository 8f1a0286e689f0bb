"""`qrdjax sweep`."""

from typing import Annotated

import typer

from .._text import counted, printable


def sweep(
    spec: Annotated[str, typer.Argument(metavar="SPEC.toml", help="The games and the dynamics.")],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="For the results. Running again resumes.")
    ],
    cluster: Annotated[
        bool,
        typer.Option("--cluster", help="Share the work among the tasks of a Slurm or TPU job."),
    ] = False,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Or share it by hand. Process 0 listens here."),
    ] = None,
    processes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With --coordinator: how many.")
    ] = None,
    process: Annotated[
        int | None, typer.Option(metavar="I", min=0, help="With --coordinator: this one, from 0.")
    ] = None,
) -> None:
    """Measure APoA in many games, and write one table as Parquet files."""
    by_hand = [option is not None for option in (coordinator, processes, process)]
    if any(by_hand) and (cluster or not all(by_hand)):
        raise ValueError(
            "give either --cluster, or all of --coordinator, --processes and --process"
        )
    if processes is not None and process is not None and process >= processes:
        raise ValueError(f"--process must be below --processes, {processes}, but is {process}")
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--coordinator must be HOST:PORT, but got {coordinator!r}")

    import jax

    from .._sweeps.spec import read_spec
    from .._sweeps.table import fill

    # Reading starts no device, so a bad file is refused before any process waits for another.
    plan, games_per_part = read_spec(spec)
    if cluster or coordinator is not None:
        # The processes meet only in the directory, so CPUs need no ports to exchange arrays on.
        jax.config.update("jax_cpu_collectives_implementation", None)
    if cluster:
        jax.distributed.initialize()
    elif coordinator is not None:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    is_first = jax.process_index() == 0
    store = fill(plan, out, games_per_part, devices=None, progress=is_first)
    if is_first:
        rows, parts = plan.games * len(plan.dynamics), len(store.parts)
        typer.echo(f"{counted(rows, 'row')} in {counted(parts, 'part')}: {printable(out)}")
