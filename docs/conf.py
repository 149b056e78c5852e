"""The documentation site. From the repository's root: sphinx-build -W -c docs . build/site"""

import click
from sphinx.application import Sphinx

from cosfiredb_indexer.cli import VERBS, main

project = "cosfiredb"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source folder is the repository's root, so that the same links work here and on a code host.
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
myst_heading_anchors = 4
highlight_language = "none"

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
default_role = "code"
napoleon_use_ivar = True

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False


def _add_commands(_app: Sphinx, page: str, source: list[str]) -> None:
    """Append every command's help to the command reference."""
    if page == "docs/commands":
        group = click.Context(main, info_name=project, terminal_width=88)
        for verb in VERBS:
            command = main.get_command(group, verb)
            assert command is not None
            text = click.Context(command, group, verb).get_help()
            source[0] += f"\n## {verb}\n\n```\n{text}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_commands)
