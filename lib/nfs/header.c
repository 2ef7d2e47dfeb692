/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/header.h"

#define VERSION 1
/* XID, version, credits, type and three lists; and the frame of one chunk. */
#define FIXED_SIZE (7 * 4 + 2 * 4)
#define SEGMENT_SIZE 16
/* Each has a list marker and a position too. */
#define READ_SEGMENT_SIZE (SEGMENT_SIZE + 8)

enum {
	RDMA_MSG = 0,
	RDMA_NOMSG = 1,
	RDMA_ERROR = 4,
};

enum {
	ERR_VERS = 1,
	ERR_CHUNK = 2,
};

/* Sizes are in KiB, less one. */
enum {
	FORMAT_SIZE = 5,
	FLAGS_AT = 5,
	SEND_SIZE_AT = 6,
	RECEIVE_SIZE_AT = 7,
};

static const struct greeting our_greeting = {
	{ 0xf6, 0xab, 0x0e, 0x18,
	  VERSION, [SEND_SIZE_AT] = INLINE_SIZE / KIB - 1,
	  [RECEIVE_SIZE_AT] = INLINE_SIZE / KIB - 1 }
};

struct greeting header_greeting(void)
{
	return our_greeting;
}

struct greeting header_invitation(void)
{
	return (struct greeting){ { [FLAGS_AT] = 1 } };
}

static size_t limit_at(const struct greeting *answer, size_t at)
{
	if (memcmp(answer->bytes, our_greeting.bytes, FORMAT_SIZE) != 0)
		return KIB;
	return MIN((answer->bytes[at] + 1U) * KIB, INLINE_SIZE);
}

struct inline_limits header_limits(const struct greeting *answer)
{
	return (struct inline_limits){ limit_at(answer, RECEIVE_SIZE_AT),
				       limit_at(answer, SEND_SIZE_AT) };
}

static size_t room_beside(size_t limit, size_t len)
{
	return limit - MIN(limit, FIXED_SIZE + len);
}

size_t header_max_segments(struct inline_limits limits, enum chunk_kind kind,
			   size_t call_len, size_t reply_len)
{
	size_t room = room_beside(limits.call, call_len);

	if (kind == READ_CHUNK)
		return room / READ_SEGMENT_SIZE;
	/* The reply repeats the list. */
	return MIN(room, room_beside(limits.reply, reply_len)) / SEGMENT_SIZE;
}

static void put_segment(struct coder *out, const struct fi_rma_iov *segment)
{
	put32(out, (uint32_t)segment->key);
	put32(out, (uint32_t)segment->len);
	put64(out, segment->addr);
}

static void put_segments(struct coder *out,
			 const struct fi_rdmastor_mapping *mapping)
{
	put32(out, (uint32_t)mapping->chunk_count);
	for (size_t i = 0; i < mapping->chunk_count; i++)
		put_segment(out, &mapping->chunks[i]);
}

void header_put(struct coder *out, uint32_t xid, uint32_t credits,
		const struct chunk *chunk, size_t call_len)
{
	const struct fi_rdmastor_mapping *mapping = chunk->mapping;
	const bool is_long = chunk->kind == CALL_CHUNK;
	const bool is_read = is_long || chunk->kind == READ_CHUNK;

	put32(out, xid);
	put32(out, VERSION);
	put32(out, credits);
	put32(out, is_long ? RDMA_NOMSG : RDMA_MSG);

	for (size_t i = 0; is_read && i < mapping->chunk_count; i++) {
		put32(out, true);
		put32(out, is_long ? 0 : (uint32_t)call_len);
		put_segment(out, &mapping->chunks[i]);
	}
	put32(out, false);

	if (chunk->kind == WRITE_CHUNK) {
		put32(out, true);
		put_segments(out, mapping);
	}
	put32(out, false);

	put32(out, chunk->kind == REPLY_CHUNK);
	if (chunk->kind == REPLY_CHUNK)
		put_segments(out, mapping);
}

/* The segments have to be ours, and filled in order with no gap. */
static size_t get_written(struct coder *in, const struct chunk *chunk,
			  enum chunk_kind kind)
{
	size_t count = get32(in), written = 0;
	bool has_ended = false;

	if (!expect(in, chunk->kind == kind &&
				count <= chunk->mapping->chunk_count))
		return 0;
	for (size_t i = 0; i < count; i++) {
		const struct fi_rma_iov *offered = &chunk->mapping->chunks[i];
		uint32_t key = get32(in), len = get32(in);

		get64(in);
		expect(in, !len || (!has_ended && key == offered->key &&
				    len <= offered->len));
		has_ended |= len < offered->len;
		written += len;
	}
	return written;
}

const char *header_get(struct coder *in, const struct chunk *chunk,
		       struct reply_header *header)
{
	uint32_t version = get32(in), credits = get32(in), type = get32(in);

	/* A grant of nothing would stop us for good. */
	*header = (struct reply_header){ .credits = MAX(credits, 1),
					 .is_long = type == RDMA_NOMSG };
	if (type == RDMA_ERROR) {
		uint32_t error = get32(in);

		if (error == ERR_VERS)
			return "does not speak RPC-over-RDMA version 1";
		/* Only a list can be made shorter. */
		header->is_refused = error == ERR_CHUNK && chunk->mapping &&
				     chunk->mapping->chunk_count > 1;
		return header->is_refused ?
			       NULL :
			       "refused a call's chunk list: try smaller requests";
	}
	expect(in, version == VERSION && (type == RDMA_MSG || header->is_long));
	expect(in, !header->is_long || chunk->kind == REPLY_CHUNK);

	/* A reply has no read list, and no more than our one write chunk. */
	expect(in, !get_bool(in));
	if (get_bool(in)) {
		header->written = get_written(in, chunk, WRITE_CHUNK);
		expect(in, !get_bool(in));
	}
	if (get_bool(in))
		header->written = get_written(in, chunk, REPLY_CHUNK);
	return in->is_bad ? "sent a malformed RPC-over-RDMA header" : NULL;
}
