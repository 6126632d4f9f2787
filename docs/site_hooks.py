"""Brings the README, the changelog, CONTRIBUTING and the examples into the site."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
EXAMPLES = ROOT / "examples"
OUTSIDERS = {
    "index.md": ROOT / "README.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, path in OUTSIDERS.items():
        files.append(File.generated(config, name, content=path.read_text(encoding="utf-8")))
    listing = ["# Examples\n"]
    for path in sorted([*EXAMPLES.glob("*.*"), *EXAMPLES.glob("campaign/*.*")]):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
        listing.append(f"- [{name}](../{name})")
    files.append(File.generated(config, "examples.md", content="\n".join(listing)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Turn links between the repository's files into links between the site's."""
    on_site = DOCS / page.file.src_uri
    source = OUTSIDERS.get(page.file.src_uri, on_site)
    moved = {path: DOCS / name for name, path in OUTSIDERS.items()}
    moved[EXAMPLES] = DOCS / "examples.md"

    def relink(link: re.Match[str]) -> str:
        target = (source.parent / link[1]).resolve()
        target = moved.get(target, target)
        if target.is_relative_to(EXAMPLES):
            target = DOCS / target.relative_to(ROOT)
        return f"]({os.path.relpath(target, on_site.parent)}"

    return re.sub(r"\]\((?!https?:)([\w./-]+)(?=[#)])", relink, markdown)
