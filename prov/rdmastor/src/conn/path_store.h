/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The path records of one port, and the state of its queries, in memory that a
 * user's processes on a node share.
 *
 * It has no lock, so a process that is killed or stopped holds nothing. A
 * record is written as it comes and carries a checksum: one that is torn or
 * damaged is just a miss. Nothing else in it is trusted further than being
 * clamped.
 *
 * Times are those of rs_now(), which all processes of a node share. A record's
 * birth is when its query was sent, and each reader decides when it is too old.
 */
#ifndef RS_CONN_PATH_STORE_H
#define RS_CONN_PATH_STORE_H

#include <stdatomic.h>

#include "hw/sa.h"

#define RS_PATH_STORE_VERSION 1
/* 3 MiB, which holds a subnet of 16,000 ports. */
#define RS_SHARED_PATH_SLOTS 32768
#define RS_PATH_TICKETS 32
#define RS_PATH_SLOT_WORDS 12

/* See throttle.h. Zeroed, it is as it starts. */
struct rs_throttle {
	_Atomic uint64_t window;
	_Atomic uint64_t cut_at;
	_Atomic uint64_t round_trip;
	_Atomic uint64_t tickets[RS_PATH_TICKETS];
};

/* The layout of a segment, in the host's byte order. */
struct rs_path_segment {
	uint64_t magic;
	uint32_t version;
	uint32_t slot_count;
	_Atomic uint64_t fingerprint;
	/* No record from before counts, and no query is sent before. */
	_Atomic uint64_t valid_from;
	/* Rises with every record, for those who wait to see. */
	_Atomic uint64_t writes;
	_Atomic uint64_t table_at;
	struct rs_throttle throttle;
	_Atomic uint64_t slots[][RS_PATH_SLOT_WORDS];
};

struct rs_path_store {
	struct rs_path_segment *segment;
	/* Our own copy, which nobody can damage. */
	size_t slot_count;
	bool is_shared;
	uint64_t lifetime;
};

struct rs_path_entry {
	struct rs_path_key key;
	uint64_t born;
	/* The administrator knows no such path. */
	bool is_absent;
	struct ibv_path_record record;
};

/* segment.c */
/* Where @port's segment is, in @folder. Fails if that does not fit. */
int rs_path_store_name(char *name, size_t size, const char *folder,
		       const struct rs_sa_port *port);
/*
 * Opens the segment, or makes it. Fails with -EPERM if it is not the user's
 * alone, -EPROTONOSUPPORT if it is of another version, and -EBADMSG if it is
 * damaged.
 */
int rs_path_store_share(struct rs_path_store *store, const char *folder,
			const struct rs_sa_port *port, uint64_t lifetime);
const char *rs_path_store_strerror(int err);
/* One of our own. @slot_count is a power of two. */
int rs_path_store_create(struct rs_path_store *store, size_t slot_count,
			 uint64_t lifetime);
void rs_path_store_close(struct rs_path_store *store);

/* path_store.c */
bool rs_path_store_find(const struct rs_path_store *store,
			const struct rs_path_key *key,
			struct rs_path_entry *entry);
/* For going through all slots: whether this one has an entry that counts. */
bool rs_path_store_at(const struct rs_path_store *store, size_t slot,
		      struct rs_path_entry *entry);
void rs_path_store_put(struct rs_path_store *store,
		       const struct rs_path_entry *entry);
/* Drops the entry of @key, if it was born before @time. */
void rs_path_store_drop(struct rs_path_store *store,
			const struct rs_path_key *key, uint64_t time);

/*
 * Drops every entry, and holds queries for @pause. Another flush in that time
 * has nothing to drop, so a burst of events, heard by every process, counts as
 * one.
 */
void rs_path_store_flush(struct rs_path_store *store, uint64_t pause);
/* Flushes if the port has changed, perhaps while no process was listening. */
void rs_path_store_check(struct rs_path_store *store,
			 const struct rs_sa_port *port);
uint64_t rs_path_store_valid_from(const struct rs_path_store *store);

#endif
