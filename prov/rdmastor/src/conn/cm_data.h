/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The private data of a connection's request, reply and rejection. */
#ifndef RS_CONN_CM_DATA_H
#define RS_CONN_CM_DATA_H

#include <endian.h>

#include "base/util.h"

#define RS_WIRE_VERSION 2

/* "rdms", as it stands in memory. */
#define RS_RDM_CM_MAGIC 0x736d6472U
/* "rdmc", between connected endpoints. */
#define RS_MSG_CM_MAGIC 0x636d6472U

/* The sender counts the reads and writes that it is the target of. */
#define RS_FEATURE_RMA_EVENT 0x1U
/* The sender's application chooses its keys, so they have to be asked about. */
#define RS_FEATURE_CHOSEN_KEYS 0x2U

enum rs_reject_reason {
	RS_REJECT_NONE,
	RS_REJECT_VERSION,
	/* The rejecter's own request takes this one's place. */
	RS_REJECT_CROSSED,
	/* The requester has since made a newer connection. */
	RS_REJECT_STALE,
	RS_REJECT_RESOURCES,
	/* Closing, broken, or short of room for the moment. */
	RS_REJECT_BUSY,
};

/* Little-endian. The first three fields stay put in every version. */
struct rs_rdm_cm_wire {
	uint32_t magic;
	uint8_t version;
	uint8_t reason;
	uint16_t port;
	uint64_t incarnation;
	uint64_t serial;
	uint32_t flush_key;
	uint32_t features;
};

struct rs_cm_data {
	uint8_t version;
	uint8_t reason;
	/* Where the sender listens: with its IP address, its name. */
	uint16_t port;
	/* Tells an endpoint from an earlier one of the same name. */
	uint64_t incarnation;
	/* Rises with each handshake of one incarnation. */
	uint64_t serial;
	/* Reading address 0 with this key pushes earlier writes to memory. */
	uint32_t flush_key;
	unsigned int features;
};

#define RS_MSG_CM_USER_DATA 44

/* A connected endpoint's hello, with its application's private data. */
struct rs_msg_cm_wire {
	uint32_t magic;
	uint8_t version;
	uint8_t reason;
	uint8_t features;
	uint8_t data_len;
	uint32_t flush_key;
	uint8_t data[RS_MSG_CM_USER_DATA];
};

struct rs_private_data {
	const void *bytes;
	size_t len;
};

struct rs_rdm_cm_wire rs_rdm_cm_encode(const struct rs_cm_data *cm_data);

/*
 * Fails with -EPROTO if @data is not rdmastor's, and with -EPROTONOSUPPORT if
 * it is of another version, which @cm_data then names.
 */
int rs_rdm_cm_decode(struct rs_cm_data *cm_data, const void *data);

/* These use the refusal, the flush key and the traits. @data is cut to fit. */
struct rs_msg_cm_wire rs_msg_cm_encode(const struct rs_cm_data *cm_data,
				       struct rs_private_data data);
/* Fails as above. @data then points into @from, or is empty. */
int rs_msg_cm_decode(struct rs_cm_data *cm_data, struct rs_private_data *data,
		     const void *from);

#endif
