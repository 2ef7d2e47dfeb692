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

static _Atomic uint64_t *slot_at(const struct rs_path_store *store,
				 uint64_t index)
{
	return store->segment->slots[index & (store->slot_count - 1)];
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
	_Atomic uint64_t *shared = &store->segment->valid_from;
	uint64_t from = atomic_load(shared), now = rs_now();

	if (from <= now + LONGEST_PAUSE)
		return from;
	/* No flush has set this. */
	atomic_store(shared, now);
	return now;
}

bool rs_path_store_at(const struct rs_path_store *store, size_t index,
		      struct rs_path_entry *entry)
{
	_Atomic uint64_t *shared = slot_at(store, index);
	union slot slot;

	if (!atomic_load_explicit(shared, memory_order_relaxed))
		return false;
	for (size_t i = 0; i < RS_PATH_SLOT_WORDS; i++)
		slot.words[i] = atomic_load_explicit(&shared[i],
						     memory_order_relaxed);
	/* A birth in the future wraps round, to a great age. */
	if (slot.checksum != checksum_of(&slot) ||
	    slot.born < rs_path_store_valid_from(store) ||
	    rs_now() - slot.born >= lifetime_of(store, &slot))
		return false;
	*entry = (struct rs_path_entry){
		.key = { slot.record.sgid, slot.record.dgid, slot.pkey,
			 slot.tos, slot.service },
		.born = slot.born,
		.is_absent = slot.is_absent,
		.record = slot.record,
	};
	return true;
}

/* Zero marks a slot that is free. */
static uint64_t hash_of(const struct rs_path_key *key)
{
	return rs_path_key_hash(key) | UINT64_C(1) << 63;
}

static bool holds(const struct rs_path_store *store, uint64_t hash,
		  size_t probe, const struct rs_path_key *key,
		  struct rs_path_entry *entry)
{
	return atomic_load_explicit(slot_at(store, hash + probe),
				    memory_order_relaxed) == hash &&
	       rs_path_store_at(store, hash + probe, entry) &&
	       rs_path_key_equal(&entry->key, key);
}

bool rs_path_store_find(const struct rs_path_store *store,
			const struct rs_path_key *key,
			struct rs_path_entry *entry)
{
	uint64_t hash = hash_of(key);

	for (size_t probe = 0; probe < PROBES; probe++)
		if (holds(store, hash, probe, key, entry))
			return true;
	return false;
}

/* The key's own, or else one that is free, or else the oldest. */
static _Atomic uint64_t *choose_slot(const struct rs_path_store *store,
				     uint64_t hash)
{
	uint64_t oldest = RS_NEVER, chosen = hash;

	for (size_t probe = 0; probe < PROBES; probe++)
		if (atomic_load_explicit(slot_at(store, hash + probe),
					 memory_order_relaxed) == hash)
			return slot_at(store, hash + probe);
	for (size_t probe = 0; probe < PROBES; probe++) {
		struct rs_path_entry entry;

		if (!rs_path_store_at(store, hash + probe, &entry))
			return slot_at(store, hash + probe);
		if (entry.born < oldest) {
			oldest = entry.born;
			chosen = hash + probe;
		}
	}
	return slot_at(store, chosen);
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
	_Atomic uint64_t *shared = choose_slot(store, slot.hash);

	slot.record.sgid = key->sgid;
	slot.record.dgid = key->dgid;
	slot.checksum = checksum_of(&slot);
	for (size_t i = 0; i < RS_PATH_SLOT_WORDS; i++)
		atomic_store_explicit(&shared[i], slot.words[i],
				      memory_order_relaxed);
	atomic_fetch_add(&store->segment->writes, 1);
}

void rs_path_store_drop(struct rs_path_store *store,
			const struct rs_path_key *key, uint64_t time)
{
	uint64_t hash = hash_of(key);
	struct rs_path_entry entry;

	/* Two writers may each have put it somewhere. */
	for (size_t probe = 0; probe < PROBES; probe++)
		if (holds(store, hash, probe, key, &entry) && entry.born < time)
			atomic_store(slot_at(store, hash + probe), 0);
}

void rs_path_store_flush(struct rs_path_store *store, uint64_t pause)
{
	uint64_t now = rs_now();

	if (now >= rs_path_store_valid_from(store))
		atomic_store(&store->segment->valid_from,
			     now + rs_max(rs_min(pause, LONGEST_PAUSE), 1));
}

void rs_path_store_check(struct rs_path_store *store,
			 const struct rs_sa_port *port)
{
	if (atomic_load(&store->segment->fingerprint) == port->fingerprint)
		return;
	/*
	 * In this order, so that one who dies in between leaves it to the next.
	 */
	rs_path_store_flush(store, 0);
	atomic_store(&store->segment->fingerprint, port->fingerprint);
}
