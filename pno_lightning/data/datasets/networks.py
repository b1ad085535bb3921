"""Networks by name, or from the user's GraphML file or edge list."""

import csv
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from pno_lightning.data.datasets.downloads import fetched
from pno_lightning.errors import InputError, require_choice

SNDLIB = ("abilene", "pdh", "polska")
END_NAMES = ({"source", "from", "tail", "u"}, {"target", "to", "head", "v"})
SKIPPED = r"[\s,;]*|\s*#+(\s.*)?"  # empty rows and comments, but not a spreadsheet's #REF!
MAX_BYTES = 10_000_000


class Network(NamedTuple):
    names: list[str]  # of the vertices, by number
    edges: list[tuple[int, int]]
    directed: bool
    source: int = 0
    sink: int = -1

    def vertex(self, role: str, name: int | str | None) -> int:
        """The number of the vertex of that name, or of the network's own source or sink."""
        if name is None:
            return getattr(self, role) % len(self.names)
        require_choice(role, str(name), self.names)
        return self.names.index(str(name))

    def towards(self, source: int, sink: int) -> list[tuple[int, int]]:
        """The edges, with undirected ones pointing away from the source and into the sink."""
        if self.directed:
            return self.edges
        import networkx

        graph = networkx.Graph([edge for edge in self.edges if sink not in edge])
        graph.add_node(source)
        hops = networkx.shortest_path_length(graph, source)
        place = {v: (v == sink, hops.get(v, len(self.names)), v) for v in range(len(self.names))}
        return [(u, v) if place[u] < place[v] else (v, u) for u, v in self.edges]


def is_file(name: str) -> bool:
    return bool(Path(name).suffix) or Path(name).is_file()


def load_network(name: str) -> Network:
    key = name.casefold().replace("é", "e")
    if key == "usanet":
        head, *rows = map(
            str.split, fetched("graphs/graph_USA_100.txt").read_text().strip().splitlines()
        )
        return _from_pairs([row[:2] for row in rows])._replace(
            source=int(head[2]), sink=int(head[3])
        )
    if key == "geant":
        return _from_graph(_read_graphml(fetched("graphs/Geant2012.graphml")))
    if not is_file(name):
        return _from_topohub(f"sndlib/{key}" if key in SNDLIB else name)
    path = Path(name)
    if not path.is_file():
        raise InputError(f"there is no network file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a network.")
    if path.suffix.casefold() in (".graphml", ".xml"):
        return _from_graph(_read_graphml(path))
    return _from_pairs(_read_edge_list(path))


def _from_topohub(name: str) -> Network:
    import topohub

    try:
        found = topohub.get(name)
    except KeyError:
        raise InputError(
            f"unknown network {name!r}. Give usanet, geant, {', '.join(SNDLIB)}, a topohub name "
            "such as sndlib/germany50, or the path of a GraphML file or edge list."
        ) from None
    names = [str(node["id"]) for node in found["nodes"]]
    pairs = [(str(edge["source"]), str(edge["target"])) for edge in found["edges"]]
    return _numbered(names, pairs, found["directed"])


def _read_graphml(path: Path) -> Any:
    import networkx

    try:
        graph = networkx.read_graphml(path)
    except Exception as error:  # the XML parser and networkx raise all kinds
        raise InputError(f"{path} is not readable GraphML: {error}") from None
    if not graph.number_of_edges():
        raise InputError(f"{path} has no edges.")
    return graph


def _from_graph(graph: Any) -> Network:
    return _numbered(list(graph), list(graph.edges()), graph.is_directed())


def _from_pairs(pairs: list[list[str]]) -> Network:
    """Numbered vertices go in numeric order, named ones in order of appearance."""
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    return _numbered(
        sorted(names, key=int) if all(map(str.isdecimal, names)) else names, pairs, True
    )


def _numbered(names: list[str], pairs: list[Any], directed: bool) -> Network:
    numbers = {name: number for number, name in enumerate(names)}
    return Network(
        names, [(numbers[tail], numbers[head]) for tail, head in pairs if tail != head], directed
    )


def _read_edge_list(path: Path) -> list[list[str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from None
    lines = [line for line in enumerate(text.splitlines(), 1) if not re.fullmatch(SKIPPED, line[1])]
    for separator in "\t;,| ":
        rows = [(number, _cells(line, separator)) for number, line in lines]
        for place, (_, cells) in enumerate(rows):  # anything above a header is a title
            ends = [
                [i for i, cell in enumerate(cells) if cell.casefold() in names]
                for names in END_NAMES
            ]
            if all(ends) and (separator != " " or len(cells) < 5):
                return _pairs(path, rows[place + 1 :], ends[0][0], ends[1][0])
    # With no header, only numbers tell an edge from a title or from column names.
    separator = next((mark for mark in "\t;," if lines and mark in lines[0][1]), " ")
    rows = [(number, _cells(line, separator)) for number, line in lines]
    for number, cells in rows:
        if not all(map(str.isdecimal, cells[:2])):
            raise InputError(
                f"{path}, line {number}: expected two vertex numbers, "
                f"not {' '.join(cells)[:60]!r}. "
                "A title or named vertices need a header line with `source` and `target`."
            )
    return _pairs(path, rows, 0, 1)


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == " "
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    )
    return [cell.strip() for cell in cells]


def _pairs(
    path: Path, rows: list[tuple[int, list[str]]], first: int, second: int
) -> list[list[str]]:
    pairs = []
    spellings: dict[str, str] = {}
    for number, cells in rows:
        pair = [cells[column] if column < len(cells) else "" for column in (first, second)]
        if not all(pair) or pair[0] == pair[1]:
            raise InputError(
                f"{path}, line {number}: an edge needs two different vertices, not {pair}."
            )
        for name in pair:
            plain = unicodedata.normalize("NFKC", name).casefold().strip(". ")
            if (earlier := spellings.setdefault(plain, name)) != name:
                raise InputError(
                    f"{path}, line {number}: {name!r} and the earlier {earlier!r} look like one "
                    "vertex. Spell it one way, or tell the two apart."
                )
        pairs.append(pair)
    if not pairs:
        raise InputError(f"{path} has no edges.")
    return pairs
