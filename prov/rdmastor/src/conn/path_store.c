/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "conn/path_store.h"

#include "base/os.h"

/* A key has this many slots to choose from, one after another. */
#define PROBES 16
/* A port that was absent may be just coming up. */
#define ABSENT_LIFETIME (2000 * RS_MSEC)
#define LONGEST_PAUSE (1000 * RS_MSEC)

union slot {
	uint64_t words[RS_PATH_SLOT_WORDS];
	struct {
		/*
		 * Of the key, so that most slots are passed over at a glance.
		 */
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

static size_t index_of(const struct rs_path_store *store, uint64_t position)
{
	return position & (store->slot_count - 1);
}

/* The slots that a key may be in. */
static void read_probes(const struct rs_path_store *store, uint64_t hash,
			union slot slots[PROBES])
{
	size_t first = index_of(store, hash);
	size_t count = rs_min(PROBES, store->slot_count - first);

	rs_segment_read(store->segment, first, count, slots);
	if (count < PROBES)
		rs_segment_read(store->segment, 0, PROBES - count,
				slots + count);
}

static uint64_t checksum_of(const union slot *slot)
{
	uint64_t sum = RS_PATH_STORE_VERSION;

	for (size_t i = 0; i < RS_PATH_SLOT_WORDS - 1; i++)
		sum = rs_stir(sum, slot->words[i]);
	return sum;
}

/* From three quarters of the lifetime up, so that no two expire together. */
static uint64_t lifetime_of(const struct rs_path_store *store,
			    const union slot *slot)
{
	uint64_t longest = slot->is_absent ?
				   rs_min(store->lifetime, ABSENT_LIFETIME) :
				   store->lifetime;

	return longest - slot->checksum % (longest / 4 + 1);
}

uint64_t rs_path_store_valid_from(const struct rs_path_store *store)
{
	struct rs_path_segment *segment = store->segment;

	rs_segment_sync(segment);
	/* No flush has set this. */
	if (segment->valid_from > rs_now() + LONGEST_PAUSE) {
		segment->valid_from = rs_now();
		rs_segment_sync(segment);
	}
	return segment->valid_from;
}

static bool counts(const struct rs_path_store *store, const union slot *slot,
		   struct rs_path_entry *entry)
{
	/* A birth in the future wraps round, to a great age. */
	if (!slot->hash || slot->checksum != checksum_of(slot) ||
	    rs_now() - slot->born >= lifetime_of(store, slot) ||
	    slot->born < rs_path_store_valid_from(store))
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

bool rs_path_store_at(const struct rs_path_store *store, size_t index,
		      struct rs_path_entry *entry)
{
	union slot slot;

	rs_segment_read(store->segment, index, 1, &slot);
	return counts(store, &slot, entry);
}

/* Zero marks a slot that is free. */
static uint64_t hash_of(const struct rs_path_key *key)
{
	return rs_path_key_hash(key) | UINT64_C(1) << 63;
}

static bool holds(const struct rs_path_store *store, const union slot *slot,
		  uint64_t hash, const struct rs_path_key *key,
		  struct rs_path_entry *entry)
{
	return slot->hash == hash && counts(store, slot, entry) &&
	       rs_path_key_equal(&entry->key, key);
}

bool rs_path_store_find(const struct rs_path_store *store,
			const struct rs_path_key *key,
			struct rs_path_entry *entry)
{
	uint64_t hash = hash_of(key);
	union slot slots[PROBES];

	read_probes(store, hash, slots);
	for (size_t probe = 0; probe < PROBES; probe++)
		if (holds(store, &slots[probe], hash, key, entry))
			return true;
	return false;
}

/* The key's own, or else one that is free, or else the oldest. */
static size_t choose_probe(const struct rs_path_store *store, uint64_t hash)
{
	union slot slots[PROBES];
	size_t oldest = 0;

	read_probes(store, hash, slots);
	for (size_t probe = 0; probe < PROBES; probe++)
		if (slots[probe].hash == hash)
			return probe;
	for (size_t probe = 0; probe < PROBES; probe++) {
		struct rs_path_entry entry;

		if (!counts(store, &slots[probe], &entry))
			return probe;
		if (entry.born < slots[oldest].born)
			oldest = probe;
	}
	return oldest;
}

void rs_path_store_put(struct rs_path_store *store,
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
	size_t probe = choose_probe(store, slot.hash);

	slot.record.sgid = key->sgid;
	slot.record.dgid = key->dgid;
	slot.checksum = checksum_of(&slot);
	rs_segment_write(store->segment, index_of(store, slot.hash + probe),
			 &slot);
	rs_segment_sync(store->segment);
	store->segment->writes++;
	rs_segment_sync(store->segment);
}

void rs_path_store_drop(struct rs_path_store *store,
			const struct rs_path_key *key, uint64_t time)
{
	static const union slot free_slot;
	uint64_t hash = hash_of(key);
	struct rs_path_entry entry;
	union slot slots[PROBES];

	read_probes(store, hash, slots);
	/* Two writers may each have put it somewhere. */
	for (size_t probe = 0; probe < PROBES; probe++)
		if (holds(store, &slots[probe], hash, key, &entry) &&
		    entry.born < time)
			rs_segment_write(store->segment,
					 index_of(store, hash + probe),
					 &free_slot);
}

void rs_path_store_flush(struct rs_path_store *store, uint64_t pause)
{
	uint64_t from = rs_path_store_valid_from(store), now = rs_now();

	if (now < from)
		return;
	store->segment->valid_from = now +
				     rs_max(rs_min(pause, LONGEST_PAUSE), 1);
	rs_segment_sync(store->segment);
}

void rs_path_store_check(struct rs_path_store *store,
			 const struct rs_sa_port *port)
{
	rs_segment_sync(store->segment);
	if (store->segment->fingerprint == port->fingerprint)
		return;
	/*
	 * In this order, so that one who dies in between leaves it to the next.
	 */
	rs_path_store_flush(store, 0);
	store->segment->fingerprint = port->fingerprint;
	rs_segment_sync(store->segment);
}
