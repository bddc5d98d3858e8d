"""A key-value store of two Redis hashes. When the newer is full, the older is dropped."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain

from hangtag.shared.errors import HangtagError
from hangtag.shared.ledger.client import Ledger, key
from hangtag.shared.settings import Settings
from hangtag.shared.storage.key_value import TOO_SMALL

log = logging.getLogger(__name__)

KEYS = key("vision", "newer"), key("vision", "older")
ENTRY_BYTES = 200  # what Redis spends on one, beside its value
IDLE_SECONDS = 30 * 86400  # outlasts a monthly crawl, and frees a Redis that is no longer used
MOST_OF_REDIS = 0.25  # the rest is for the queues
PUT = """#!lua flags=no-cluster
local used = redis.call('HINCRBY', KEYS[1], 'bytes', ARGV[1])
local now, filled_in = redis.call('TIME')[1], false
redis.call('HSETNX', KEYS[1], 'since', now)
if used > tonumber(ARGV[2]) then
  filled_in = now - redis.call('HGET', KEYS[1], 'since')
  redis.call('UNLINK', KEYS[2])
  redis.call('RENAME', KEYS[1], KEYS[2])
  redis.call('HSET', KEYS[1], 'bytes', ARGV[1], 'since', now)
end
for i = 4, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('EXPIRE', KEYS[1], ARGV[3])
return filled_in
"""
CRAWL_SECONDS = 20 * 3600  # a hash that fills sooner does not hold a daily crawl
DEFAULT_MB = 250  # of memory, which the queue needs more


class RedisStore:
    def __init__(self, ledger: Ledger, limit: int) -> None:
        self.ledger, self.limit = ledger, limit
        self.script = ledger.redis.register_script(PUT)
        self.fitted = self.warned = False

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if keys:
            with suppress(HangtagError), self.ledger.reaching() as client:
                both = client.pipeline(transaction=False)
                newer, older = both.hmget(KEYS[0], keys).hmget(KEYS[1], keys).execute()
                found = list(zip(keys, newer, older, strict=True))
                self.put({name: old for name, new, old in found if old and not new})
                return [new or old for _, new, old in found]
        return [None] * len(keys)

    def put(self, entries: Mapping[str, bytes]) -> None:
        if not entries:
            return
        with suppress(HangtagError), self.ledger.reaching() as client:
            if not self.fitted and (most := client.info("memory").get("maxmemory")):
                self.limit = min(self.limit, int(most * MOST_OF_REDIS))
            self.fitted = True
            # The allocator rounds sizes up by as much as a quarter.
            size = sum(len(value) * 5 // 4 + ENTRY_BYTES for value in entries.values())
            if size <= self.limit // 2:
                arguments = [size, self.limit // 2, IDLE_SECONDS, *chain(*entries.items())]
                filled_in = self.script(KEYS, arguments)
                if filled_in is not None and filled_in < CRAWL_SECONDS and not self.warned:
                    self.warned = True
                    log.warning(
                        TOO_SMALL, f"{self.limit / 1e6:,g}", "4,000, and maxmemory to 16,000,"
                    )


def cache_store_in(ledger: Ledger, settings: Settings) -> RedisStore | None:
    limit = settings.vision_cache_bytes(DEFAULT_MB)
    return RedisStore(ledger, limit) if limit else None
