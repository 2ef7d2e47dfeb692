/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The slots: an open-addressed hash table, in which the oldest entry yields. */
#include "path/cache.h"

#include "base/os.h"

/* A key may be in any of this many consecutive slots. */
#define PROBES 16
/* A port that was absent may be just coming up. */
#define ABSENT_LIFETIME (2000 * RS_MSEC)

union slot {
	uint64_t words[RS_PATH_SLOT_WORDS];
	struct {
		/* Of the key. Zero marks a free slot. */
		uint64_t hash;
		uint64_t born;
		uint16_t pkey;
		uint16_t tos;
		uint16_t service;
		uint16_t is_absent;
		struct ibv_path_record record;
		uint64_t checksum;
	};
};

_Static_assert(sizeof(union slot) == RS_PATH_SLOT_WORDS * sizeof(uint64_t),
	       "a slot is whole words");

static size_t index_of(const struct rs_path_cache *cache, uint64_t position)
{
	return position & (cache->slot_count - 1);
}

/* The slots that a key may be in. */
static void read_probes(const struct rs_path_cache *cache, uint64_t hash,
			union slot slots[PROBES])
{
	size_t first = index_of(cache, hash);
	size_t count = rs_min(PROBES, cache->slot_count - first);

	rs_segment_read(cache->segment, first, count, slots);
	if (count < PROBES)
		rs_segment_read(cache->segment, 0, PROBES - count,
				slots + count);
}

static uint64_t checksum_of(const union slot *slot)
{
	uint64_t sum = RS_PATH_CACHE_VERSION;

	for (size_t i = 0; i < RS_PATH_SLOT_WORDS - 1; i++)
		sum = rs_hash_mix(sum, slot->words[i]);
	return sum;
}

/* Jittered down by up to a quarter, so that entries do not expire together. */
static uint64_t lifetime_of(const struct rs_path_cache *cache,
			    const union slot *slot)
{
	uint64_t longest = slot->is_absent ?
				   rs_min(cache->lifetime, ABSENT_LIFETIME) :
				   cache->lifetime;

	return longest - slot->checksum % (longest / 4 + 1);
}

static bool decode_if_valid(const struct rs_path_cache *cache,
			    const union slot *slot, struct rs_path_entry *entry)
{
	/* A birth in the future wraps round, to a great age. */
	if (!slot->hash || slot->checksum != checksum_of(slot) ||
	    rs_now() - slot->born >= lifetime_of(cache, slot) ||
	    slot->born < rs_path_cache_valid_from(cache))
		return false;
	*entry = (struct rs_path_entry){
		.key = { slot->record.sgid, slot->record.dgid, slot->pkey,
			 slot->tos, slot->service },
		.born = slot->born,
		.is_absent = slot->is_absent,
		.record = slot->record,
	};
	return true;
}

bool rs_path_cache_at(const struct rs_path_cache *cache, size_t index,
		      struct rs_path_entry *entry)
{
	union slot slot;

	rs_segment_read(cache->segment, index, 1, &slot);
	return decode_if_valid(cache, &slot, entry);
}

/* Never zero. */
static uint64_t hash_of(const struct rs_path_key *key)
{
	return rs_path_key_hash(key) | UINT64_C(1) << 63;
}

static bool matches(const struct rs_path_cache *cache, const union slot *slot,
		    uint64_t hash, const struct rs_path_key *key,
		    struct rs_path_entry *entry)
{
	return slot->hash == hash && decode_if_valid(cache, slot, entry) &&
	       rs_path_key_equal(&entry->key, key);
}

bool rs_path_cache_find(const struct rs_path_cache *cache,
			const struct rs_path_key *key,
			struct rs_path_entry *entry)
{
	uint64_t hash = hash_of(key);
	union slot slots[PROBES];

	read_probes(cache, hash, slots);
	for (size_t probe = 0; probe < PROBES; probe++)
		if (matches(cache, &slots[probe], hash, key, entry))
			return true;
	return false;
}

/* The slot that has the key, or else a free one, or else the oldest. */
static size_t choose_probe(const struct rs_path_cache *cache, uint64_t hash)
{
	union slot slots[PROBES];
	size_t oldest = 0;

	read_probes(cache, hash, slots);
	for (size_t probe = 0; probe < PROBES; probe++)
		if (slots[probe].hash == hash)
			return probe;
	for (size_t probe = 0; probe < PROBES; probe++) {
		struct rs_path_entry entry;

		if (!decode_if_valid(cache, &slots[probe], &entry))
			return probe;
		if (entry.born < slots[oldest].born)
			oldest = probe;
	}
	return oldest;
}

void rs_path_cache_put(struct rs_path_cache *cache,
		       const struct rs_path_entry *entry)
{
	const struct rs_path_key *key = &entry->key;
	union slot slot = { .hash = hash_of(key),
			    .born = entry->born,
			    .pkey = key->pkey,
			    .tos = key->tos,
			    .service = (uint16_t)key->service,
			    .is_absent = entry->is_absent,
			    .record = entry->record };
	size_t probe = choose_probe(cache, slot.hash);

	slot.record.sgid = key->sgid;
	slot.record.dgid = key->dgid;
	slot.checksum = checksum_of(&slot);
	rs_segment_write(cache->segment, index_of(cache, slot.hash + probe),
			 &slot);
	rs_segment_sync(cache->segment);
	cache->segment->writes++;
	rs_segment_sync(cache->segment);
}

void rs_path_cache_drop(struct rs_path_cache *cache,
			const struct rs_path_key *key, uint64_t time)
{
	static const union slot free_slot;
	uint64_t hash = hash_of(key);
	struct rs_path_entry entry;
	union slot slots[PROBES];

	read_probes(cache, hash, slots);
	/* Two racing writers may have put it in different slots. */
	for (size_t probe = 0; probe < PROBES; probe++)
		if (matches(cache, &slots[probe], hash, key, &entry) &&
		    entry.born < time)
			rs_segment_write(cache->segment,
					 index_of(cache, hash + probe),
					 &free_slot);
}
