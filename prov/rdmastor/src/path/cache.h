/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The PathRecord cache of one port. It lives in a "segment": a file that a
 * user's processes on a node share, which also holds their SA query window.
 *
 * There is no lock, so a process that is killed or stopped blocks nobody. Each
 * record has a checksum, and one that is torn or damaged is just a miss. Every
 * other value in the file is clamped before use.
 *
 * Times are those of rs_now(), which all processes of a node share. A record is
 * "born" when its query is sent, and each reader applies its own lifetime.
 */
#ifndef RS_PATH_CACHE_H
#define RS_PATH_CACHE_H

#include "hw/sa.h"

#define RS_PATH_CACHE_VERSION 1
/* 3 MiB, which holds a subnet of 16,000 ports. */
#define RS_SHARED_PATH_SLOTS 32768
#define RS_SA_TOKENS 32
#define RS_PATH_HEADER_WORDS (9 + RS_SA_TOKENS)
#define RS_PATH_SLOT_WORDS 12

/* See sa_window.h. Zero is a valid initial state. */
struct rs_sa_window {
	uint64_t window;
	uint64_t cut_at;
	uint64_t round_trip;
	uint64_t tokens[RS_SA_TOKENS];
};

/* A process's view of a segment. */
struct rs_path_segment {
	/* A copy of the file's header, in the host's byte order. */
	uint64_t magic;
	uint32_t version;
	uint32_t slot_count;
	uint64_t fingerprint;
	/* Records born earlier are invalid, and queries wait until then. */
	uint64_t valid_from;
	/* Counts the records written, so that waiters can poll it. */
	uint64_t writes;
	/* When the last table query ended. */
	uint64_t table_at;
	struct rs_sa_window sa_window;

	/* The header as last read, to tell which words we have changed. */
	uint64_t last_read[RS_PATH_HEADER_WORDS];
	/* -1 if there is no file. Only then are @slots used. */
	int fd;
	uint64_t slots[][RS_PATH_SLOT_WORDS];
};

struct rs_path_cache {
	struct rs_path_segment *segment;
	/* Our own copy, which nobody can damage. */
	size_t slot_count;
	uint64_t lifetime;
};

struct rs_path_entry {
	struct rs_path_key key;
	uint64_t born;
	/* A negative entry: the SA knows no such path. */
	bool is_absent;
	struct ibv_path_record record;
};

/* segment.c */
/* The path of @port's segment in @folder. Fails if it exceeds @size. */
int rs_path_cache_name(char *name, size_t size, const char *folder,
		       const struct rs_sa_port *port);
/*
 * Opens the segment, or makes it. Fails with -EPERM if it is not the user's
 * alone, -EPROTONOSUPPORT if it is of another version, and -EBADMSG if it is
 * damaged.
 */
int rs_path_cache_share(struct rs_path_cache *cache, const char *folder,
			const struct rs_sa_port *port, uint64_t lifetime);
const char *rs_path_cache_strerror(int err);
/* A cache for this process alone. @slot_count is a power of two, from 16 up. */
int rs_path_cache_create(struct rs_path_cache *cache, size_t slot_count,
			 uint64_t lifetime);
void rs_path_cache_close(struct rs_path_cache *cache);
/* Writes the header words that we have changed, in order, and rereads all. */
void rs_segment_sync(struct rs_path_segment *segment);
/* Slots beyond the end of a truncated file read as free. */
void rs_segment_read(const struct rs_path_segment *segment, size_t first,
		     size_t count, void *slots);
void rs_segment_write(struct rs_path_segment *segment, size_t index,
		      const void *slot);

/*
 * Invalidates every entry, and holds queries back for @pause. A flush during
 * that time does nothing, so a burst of port events that every process hears
 * counts as one.
 */
void rs_path_cache_flush(struct rs_path_cache *cache, uint64_t pause);
/* Flushes if the port has changed, perhaps while no process was listening. */
void rs_path_cache_check(struct rs_path_cache *cache,
			 const struct rs_sa_port *port);
uint64_t rs_path_cache_valid_from(const struct rs_path_cache *cache);

/* cache.c */
bool rs_path_cache_find(const struct rs_path_cache *cache,
			const struct rs_path_key *key,
			struct rs_path_entry *entry);
/* For listing the cache: whether @slot holds a valid entry. */
bool rs_path_cache_at(const struct rs_path_cache *cache, size_t slot,
		      struct rs_path_entry *entry);
void rs_path_cache_put(struct rs_path_cache *cache,
		       const struct rs_path_entry *entry);
/* Drops the entry of @key, if it was born before @time. */
void rs_path_cache_drop(struct rs_path_cache *cache,
			const struct rs_path_key *key, uint64_t time);

#endif
