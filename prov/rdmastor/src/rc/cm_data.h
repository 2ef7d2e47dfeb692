/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The private data of a connection's REQ, REP and REJ; see docs/wire.md. */
#ifndef RS_RC_CM_DATA_H
#define RS_RC_CM_DATA_H

#include "core/cm_ep.h"
#include "hw/cm.h"

/* "rdms" and "rdmc", as they stand in memory. */
#define RS_RDM_CM_MAGIC 0x736d6472U
#define RS_MSG_CM_MAGIC 0x636d6472U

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

struct rs_msg_cm_wire {
	uint32_t magic;
	uint8_t version;
	uint8_t reason;
	uint8_t features;
	uint8_t data_len;
	uint32_t flush_key;
	uint8_t data[RS_MSG_CM_USER_DATA];
};

struct rs_cm_data {
	uint8_t version;
	uint8_t reason;
	unsigned int features;
	/* Reading address 0 with this rkey pushes earlier WRITEs to memory. */
	uint32_t flush_key;

	/* RS_EP_RDM only. The sender listens at this port of its address. */
	uint16_t port;
	uint64_t incarnation;
	/* Rises with each handshake of one incarnation. */
	uint64_t serial;
};

/* The most that the application may send as @user. */
static inline size_t rs_cm_user_data_size(enum rs_ep_type type)
{
	return type == RS_EP_RAW ? RS_CM_DATA_SIZE : RS_MSG_CM_USER_DATA;
}

/* Returns the length. A raw endpoint sends @user alone. */
uint8_t rs_cm_data_encode(enum rs_ep_type type, const struct rs_cm_data *data,
			  struct rs_private_data user,
			  uint8_t to[RS_CM_DATA_SIZE]);

/*
 * Fails with -EPROTO if @event is not from an endpoint of this @type or allows
 * no READ, and with -EPROTONOSUPPORT if it is of another version, which @data
 * then names. @user points into @event, or is empty.
 */
int rs_cm_data_decode(enum rs_ep_type type, const struct rs_cm_event *event,
		      struct rs_cm_data *data, struct rs_private_data *user);

#endif
