/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The transport header of RPC-over-RDMA version 1 (RFC 8166), and the private
 * data that raises its inline limits (RFC 8797).
 *
 * A call has at most one chunk. What that RFC calls the segments of a chunk are
 * the chunks of a mapping.
 */
#ifndef LIB_NFS_HEADER_H
#define LIB_NFS_HEADER_H

#include "lib/link.h"
#include "lib/nfs/coder.h"

/* The longest send that we make or take. */
#define INLINE_SIZE LINK_MAX_REPLY

enum chunk_kind {
	NO_CHUNK,
	/* The server reads the data that ends the arguments. */
	READ_CHUNK,
	/* It writes the data that ends the results. */
	WRITE_CHUNK,
	/* It may write the whole reply. */
	REPLY_CHUNK,
	/* It reads the whole call, which is too long to be sent. */
	CALL_CHUNK,
};

struct chunk {
	enum chunk_kind kind;
	struct fi_rdmastor_mapping *mapping;
};

/* The longest sends in each direction. */
struct inline_limits {
	size_t call, reply;
};

struct reply_header {
	uint32_t credits;
	/* The reply is in the reply chunk, and not behind the header. */
	bool is_long;
	/* ERR_CHUNK: there is no reply. */
	bool is_refused;
	/* What the server says that it has written to the chunk. */
	size_t written;
};

struct greeting header_greeting(void);
/* The flag that lets the server invalidate a call's key with its reply. */
struct greeting header_invitation(void);
struct inline_limits header_limits(const struct greeting *answer);

/* How many segments fit beside a call and a reply of these lengths. */
size_t header_max_segments(struct inline_limits limits, enum chunk_kind kind,
			   size_t call_len, size_t reply_len);

void header_put(struct coder *out, uint32_t xid, uint32_t credits,
		const struct chunk *chunk, size_t call_len);
/*
 * Reads what follows the XID, and checks it against the call's @chunk. Returns
 * NULL, or what the server did wrong.
 */
const char *header_get(struct coder *in, const struct chunk *chunk,
		       struct reply_header *header);

#endif
