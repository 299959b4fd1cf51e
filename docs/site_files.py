"""MkDocs hooks that lay the site out as the repository is, with a page for each source that a link names."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

_ROOT = Path(__file__).resolve().parents[1]
_SOURCE_LINK = re.compile(r"]\((\.\./[^)#]+)(?<!\.md)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    manual = [
        *_ROOT.glob("docs/*.md"),
        *_ROOT.glob("docs/*.svg"),
        _ROOT / "README.md",
        _ROOT / "CHANGELOG.md",
    ]
    found = [each for each in files if each.src_dir != config.docs_dir]
    found += [File(_name(path), str(_ROOT), config.site_dir, config.use_directory_urls) for path in manual]
    for link in {link for path in manual for link in _SOURCE_LINK.findall(path.read_text())}:
        source = _ROOT / link.removeprefix("../")
        page = File.generated(config, f"{_name(source)}.md", content=_listing(source))
        page.inclusion = InclusionLevel.NOT_IN_NAV
        found.append(page)
    return Files(found)


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _SOURCE_LINK.sub(r"](\1.md)", markdown)


def _name(path: Path) -> str:
    return path.relative_to(_ROOT).as_posix()


def _listing(source: Path) -> str:
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    shown = (each for each in paths if each.is_file() and not re.search(r"/\.|__pycache__", _name(each)))
    return f"# {_name(source)}\n\n" + "\n".join(
        f"## {each.name}\n\n````{each.suffix[1:]}\n{each.read_text()}````\n" for each in shown
    )
