"""Tells mkdocstrings that the names in the lazy packages' stubs are public."""

import griffe


class Exports(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_) -> None:
        for module in (pkg, *pkg.modules.values()):
            if module.is_init_module and not module.name.startswith("_"):
                module.exports = [
                    name
                    for name, member in module.members.items()
                    if member.is_alias and member.target_path.startswith("qrdjax.")
                ]
