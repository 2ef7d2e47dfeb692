/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What libfabric has no call for: rdmastor's registration pools and its view of
 * a peer's load, for storage clients and servers. fi_ext_rdmastor(3) is the
 * manual.
 *
 * Every structure starts with its size, and later releases only add members at
 * the end. The caller sets the size of those that it owns, and checks that of
 * the others before it uses a later member. Keys fit in 32 bits.
 */
#ifndef FI_EXT_RDMASTOR_H
#define FI_EXT_RDMASTOR_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The ep_attr->protocol of all but raw endpoints. Its top bit marks it as a
 * provider's own, so it does not fit in an int.
 */
#define FI_PROTO_RDMASTOR UINT32_C(0x80007273)

/* For fi_getinfo(): the provider is to print only what FI_LOG_LEVEL asks. */
#define FI_RDMASTOR_QUIET (UINT64_C(1) << 62)

/* For fi_open_ops() on a domain, which gives a struct fi_rdmastor_pool_ops. */
#define FI_RDMASTOR_POOL_OPS "rdmastor_pools"

#define FI_RDMASTOR_MAX_PIECES 1024

enum fi_rdmastor_way {
	/* The cheapest of those that apply, as measured. */
	FI_RDMASTOR_WAY_AUTO,
	/* One key over pieces that are adjacent. */
	FI_RDMASTOR_WAY_MERGE,
	/* One key over a second mapping of whole, shared pages. */
	FI_RDMASTOR_WAY_ALIAS,
	/* One key over a copy. */
	FI_RDMASTOR_WAY_BOUNCE,
	/* A key for each run of adjacent pieces. */
	FI_RDMASTOR_WAY_CHUNKS
};

struct fi_rdmastor_map_attr {
	size_t size;
	const struct iovec *pieces;
	size_t piece_count;
	/* FI_REMOTE_READ, FI_REMOTE_WRITE, or both. */
	uint64_t access;
	/* The longest chunk list that the peer takes; 0 is the same as 1. */
	size_t max_chunks;
	/* An enum fi_rdmastor_way. */
	uint64_t way;
};

/* The provider's, and read-only. The chunks cover the pieces in order. */
struct fi_rdmastor_mapping {
	size_t size;
	const struct fi_rma_iov *chunks;
	size_t chunk_count;
	/* The enum fi_rdmastor_way that was taken. */
	uint64_t way;
};

/* The provider's, and read-only. */
struct fi_rdmastor_window {
	size_t size;
	struct fi_rma_iov chunk;
};

struct fi_rdmastor_counters {
	size_t size;

	/* The MR pool. */
	uint64_t cache_hits;
	uint64_t cache_misses;
	uint64_t cache_bypasses;
	uint64_t cache_merges;
	uint64_t cache_evictions;
	uint64_t cache_invalidations;
	uint64_t cache_entries;
	uint64_t pinned_bytes;

	/* The window pool. */
	uint64_t window_grants;
	uint64_t region_grants;
	uint64_t remote_invalidations;
	uint64_t windows_retired;

	/* The FMR pool. */
	uint64_t maps_merged;
	uint64_t maps_aliased;
	uint64_t maps_bounced;
	uint64_t maps_chunked;
	uint64_t alias_hits;
	uint64_t mappings_open;
	uint64_t pages_allocated;
};

/* Each call returns 0 or a negative FI_E* number, and is thread-safe. */
struct fi_rdmastor_pool_ops {
	size_t size;

	/*
	 * Takes @count pages, of the system's page size, or none. They are not
	 * zeroed, a forked child lacks them, and they go with the domain.
	 */
	int (*alloc_pages)(struct fid_domain *domain, void **pages,
			   size_t count);
	/* No window, mapping or region may still cover them. */
	int (*free_pages)(struct fid_domain *domain, void *const *pages,
			  size_t count);

	/* Lets peers reach exactly this range, with exactly these rights. */
	int (*grant)(struct fid_domain *domain, void *buf, size_t len,
		     uint64_t access, struct fi_rdmastor_window **window);
	/* The key is dead on return. */
	int (*revoke)(struct fi_rdmastor_window *window);

	/*
	 * The pieces belong to the mapping until it is released. They may be
	 * copied now and written back whole then, so they must allow the
	 * access.
	 */
	int (*map)(struct fid_domain *domain,
		   const struct fi_rdmastor_map_attr *attr,
		   struct fi_rdmastor_mapping **mapping);
	/* On return the keys are dead, and the pieces hold what peers wrote. */
	int (*release)(struct fi_rdmastor_mapping *mapping);

	/* Sets counters->size to the bytes that it has filled. */
	int (*read_counters)(struct fid_domain *domain,
			     struct fi_rdmastor_counters *counters);
};

/* For fi_open_ops() on an endpoint, which gives a struct fi_rdmastor_ep_ops. */
#define FI_RDMASTOR_EP_OPS "rdmastor_endpoint"

enum fi_rdmastor_peer_state {
	FI_RDMASTOR_PEER_UNCONNECTED,
	FI_RDMASTOR_PEER_CONNECTING,
	FI_RDMASTOR_PEER_CONNECTED,
	/* Found dead or unreachable, and not heard from since. */
	FI_RDMASTOR_PEER_LOST
};

struct fi_rdmastor_room {
	size_t size;
	/* An enum fi_rdmastor_peer_state. */
	uint64_t state;
	/* Further sends, reads and writes that will not meet -FI_EAGAIN. */
	uint64_t operations;
	/* Further transfers that the peer's own credits let start at once. */
	uint64_t transfers;
	/* Sends, reads and writes that were accepted and have not ended. */
	uint64_t unfinished;
};

struct fi_rdmastor_ep_ops {
	size_t size;

	/* How much more @peer can take now. It neither waits nor connects. */
	int (*peer_room)(struct fid_ep *ep, fi_addr_t peer,
			 struct fi_rdmastor_room *room);

	/*
	 * On a connected raw endpoint: a window for its peer alone, which may
	 * invalidate the key. Either way it ends with the pools' revoke().
	 */
	int (*grant)(struct fid_ep *ep, void *buf, size_t len, uint64_t access,
		     struct fi_rdmastor_window **window);

	/* Whether the next call will work once @ep is connected to @addr. */
	int (*check_map)(struct fid_ep *ep, const void *addr);
	/*
	 * The pools' map(), with keys like those of the grant() above. It waits
	 * for nothing, nor does release() if the peer has invalidated them.
	 */
	int (*map)(struct fid_ep *ep, const struct fi_rdmastor_map_attr *attr,
		   struct fi_rdmastor_mapping **mapping);
};

/*
 * For fi_setopt() on a raw endpoint, at level FI_OPT_ENDPOINT: a uint64_t, the
 * number of sends that the peer has allowed since the connection began. Further
 * ones wait. There is no limit until it is set.
 */
#define FI_RDMASTOR_OPT_PEER_CREDITS (-0x727301)

/*
 * For fi_sendmsg() on a raw endpoint: invalidates the peer's key in msg->data.
 */
#define FI_RDMASTOR_INVALIDATE (UINT64_C(1) << 60)

/*
 * For fi_shutdown() on a raw endpoint: drops what is queued, and waits for no
 * peer. Nor does fi_close() afterwards.
 */
#define FI_RDMASTOR_ABORT (UINT64_C(1) << 61)

#ifdef __cplusplus
}
#endif

#endif
