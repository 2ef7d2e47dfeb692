/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The private data of a connection's request, reply and rejection. */
#ifndef RS_CONN_HANDSHAKE_H
#define RS_CONN_HANDSHAKE_H

#include <endian.h>

#include "base/util.h"

#define RS_WIRE_VERSION 2

/* "rdms", as it stands in memory. */
#define RS_HELLO_MAGIC 0x736d6472U
/* "rdmc", between connected endpoints. */
#define RS_GREETING_MAGIC 0x636d6472U

/* The sender counts the reads and writes that it is the target of. */
#define RS_TRAIT_RMA_EVENT 0x1U
/* The sender's application chooses its keys, so they have to be asked about. */
#define RS_TRAIT_CHOSEN_KEYS 0x2U

enum rs_refusal {
	RS_REFUSE_NONE,
	RS_REFUSE_VERSION,
	/* The rejecter's own request takes this one's place. */
	RS_REFUSE_CROSSED,
	/* The requester has since made a newer connection. */
	RS_REFUSE_STALE,
	RS_REFUSE_RESOURCES,
	/* Closing, broken, or short of room for the moment. */
	RS_REFUSE_BUSY,
};

/* Little-endian. The first three fields stay put in every version. */
struct rs_hello_wire {
	uint32_t magic;
	uint8_t version;
	uint8_t refusal;
	uint16_t port;
	uint64_t incarnation;
	uint64_t serial;
	uint32_t flush_key;
	uint32_t traits;
};

struct rs_hello {
	uint8_t version;
	uint8_t refusal;
	/* Where the sender listens: with its IP address, its name. */
	uint16_t port;
	/* Tells an endpoint from an earlier one of the same name. */
	uint64_t incarnation;
	/* Rises with each handshake of one incarnation. */
	uint64_t serial;
	/* Reading address 0 with this key pushes earlier writes to memory. */
	uint32_t flush_key;
	unsigned int traits;
};

#define RS_GREETING_DATA 44

/* A connected endpoint's hello, with its application's private data. */
struct rs_greeting_wire {
	uint32_t magic;
	uint8_t version;
	uint8_t refusal;
	uint8_t traits;
	uint8_t data_len;
	uint32_t flush_key;
	uint8_t data[RS_GREETING_DATA];
};

struct rs_private_data {
	const void *bytes;
	size_t len;
};

struct rs_hello_wire rs_hello_encode(const struct rs_hello *hello);

/*
 * Fails with -EPROTO if @data is not rdmastor's, and with -EPROTONOSUPPORT if
 * it is of another version, which @hello then names.
 */
int rs_hello_decode(struct rs_hello *hello, const void *data);

/* These use the refusal, the flush key and the traits. @data is cut to fit. */
struct rs_greeting_wire rs_greeting_encode(const struct rs_hello *hello,
					   struct rs_private_data data);
/* Fails as above. @data then points into @from, or is empty. */
int rs_greeting_decode(struct rs_hello *hello, struct rs_private_data *data,
		       const void *from);

#endif
