"""One process's count of the traffic that no tap could read. The worker adds; any thread reads."""

from collections import Counter
from collections.abc import Iterable

from everycall._recording.server_reports import ReportReader
from everycall._records.unrecorded import (
    ClientAndHost,
    Clue,
    ClueKind,
    Sightings,
    Unrecorded,
    canonical,
    digest,
)
from everycall._runtime import native
from everycall._runtime.sightings import Sighting
from everycall._wire.hosts import address_of

_MOST_HOSTS = 256


class Lookout:
    def __init__(self) -> None:
        self._lock = native.RLock()
        self._known: Counter[ClientAndHost] = Counter()
        self._doubtful: Counter[ClientAndHost] = Counter()
        """Connections to hosts that are not known to serve models. An attempt there makes them known."""
        self._base_urls: set[str | None] = set()
        self._served: dict[str, str] = {}
        """The addresses that have had an attempt, by their canonical spelling."""
        self._clues: dict[ClueKind, Clue] = {}
        self._revision = self._revision_given = 0
        self.server_reports = ReportReader()
        self.has_news = False
        """Whether something has happened that the store should have before the recording ends."""

    def add(self, news: Sighting | Clue) -> None:
        with self._lock:
            if isinstance(news, Clue):
                self._revision += not (news.kind in self._clues or self._base_urls)
                self._clues.setdefault(news.kind, news)
                return
            self._revision += 1
            seen = news.connection
            is_known = news.serves_models or canonical(seen.address) in self._served
            counts = self._known if is_known else self._doubtful
            key = ClientAndHost.of(seen)
            if key in counts or len(counts) < _MOST_HOSTS:
                counts[key] += seen.connections
            self.has_news |= is_known

    def note_attempt(self, base_url: str | None) -> None:
        if base_url in self._base_urls or len(self._base_urls) >= _MOST_HOSTS:
            return
        with self._lock:
            self._base_urls.add(base_url)
            self._revision += 1
            if base_url and (address := address_of(base_url)) and canonical(address) not in self._served:
                self._served[canonical(address)] = address
                for key in [key for key in self._doubtful if canonical(key.address) == canonical(address)]:
                    self._known[key] += self._doubtful.pop(key)
                self.has_news = True

    def changes(self) -> Sightings | None:
        """Everything so far, unless nothing has happened since this was last asked."""
        with self._lock:
            found = self.so_far()
            given, self._revision_given, self.has_news = self._revision_given, found.revision, False
            return None if given == found.revision else found

    def so_far(self) -> Sightings:
        """Clues are left out once there has been an attempt."""
        with self._lock:
            for call in self.server_reports.new_calls():
                self.add(call)
            doubtful = self._doubtful
            unknown = [Clue("unknown_host", key.client) for key in doubtful if key.kind == "library"]
            return Sightings(
                self._revision,
                tuple(Unrecorded(*key, count) for key, count in self._known.items()),
                tuple(Unrecorded(digest(to), by, kind, n) for (to, by, kind), n in doubtful.items()),
                tuple(self._served.values()),
                () if self._base_urls else (*self._clues.values(), *unknown[:1]),
            )


def sightings_of(found: Iterable[Sighting | Clue]) -> Sightings:
    lookout = Lookout()
    for news in found:
        lookout.add(news)
    return lookout.so_far()
