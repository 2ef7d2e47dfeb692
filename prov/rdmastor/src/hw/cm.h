/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Connection management through rdma_cm. Queue pairs are not attached to their
 * identifiers: we move them between states ourselves. So the reply is checked
 * before a queue pair goes live, and disconnecting leaves it able to
 * acknowledge what the peer still has in flight.
 */
#ifndef RS_HW_CM_H
#define RS_HW_CM_H

#include <rdma/rdma_cma.h>

#include "base/addr.h"
#include "hw/path.h"
#include "hw/queues.h"

/* The private data that a request can carry, and the most that a reply can. */
#define RS_CM_DATA_SIZE 56
#define RS_CM_REPLY_SIZE 196

#define RS_RNR_INFINITE 7
#define RS_RESOLVE_MSEC 2000

struct rs_cm {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
};

enum rs_cm_event_type {
	RS_CM_REQUEST,
	RS_CM_ADDR_RESOLVED,
	RS_CM_ROUTE_RESOLVED,
	/* The identifier is as it was, and may try again. */
	RS_CM_ROUTE_FAILED,
	RS_CM_REPLY,
	RS_CM_ESTABLISHED,
	RS_CM_REJECTED,
	RS_CM_DISCONNECTED,
	RS_CM_FAILED,
	RS_CM_LISTENER_LOST,
};

/* The READs that may be outstanding: ours at the peer, and the peer's here. */
struct rs_read_depths {
	uint8_t ours;
	uint8_t theirs;
};

/* A copy that has been acknowledged, so its identifier may be destroyed. */
struct rs_cm_event {
	enum rs_cm_event_type type;
	/* A request's identifier is new, and the receiver's to destroy. */
	struct rdma_cm_id *id;
	void *owner;
	int err;
	/* For a rejection: there is no endpoint at that name. */
	bool nobody_listens;
	/*
	 * For a rejection: it came from a program, and so the path was right.
	 */
	bool is_consumer_reject;
	union rs_addr from;
	struct rs_read_depths depths;
	/* Private data. The transport pads it with zeros, and so do we. */
	uint8_t data_len;
	uint8_t data[RS_CM_REPLY_SIZE];
};

struct rs_cm_params {
	const void *data;
	uint8_t data_len;
	struct rs_read_depths depths;
	uint8_t rnr_retry;
	/*
	 * In nanoseconds. Without an ACK time-out the QP gets rdma_cm's, cut to
	 * the longest.
	 */
	uint64_t ack_timeout;
	uint64_t longest_ack_timeout;
	bool is_soft_roce;
};

int rs_cm_open(struct rs_cm *cm);
void rs_cm_close(struct rs_cm *cm);

/*
 * Makes an identifier that holds @addr, and fills in a port of zero. It has no
 * events until it is adopted.
 */
int rs_cm_create_bound_id(union rs_addr *addr, struct rdma_cm_id **id);
/* From here on the events of @id come to @cm, and name @owner. */
int rs_cm_migrate_id(struct rs_cm *cm, struct rdma_cm_id *id, void *owner);
int rs_cm_listen(struct rdma_cm_id *id);

/* Gives @cm a listener at @addr, in place of any earlier one. */
int rs_cm_bind(struct rs_cm *cm, const struct rs_device *device,
	       union rs_addr *addr);

static inline int rs_cm_fd(const struct rs_cm *cm)
{
	return cm->channel->fd;
}

static inline uint8_t rs_cm_port(const struct rdma_cm_id *id)
{
	return id->port_num;
}

static inline bool rs_cm_is_iwarp(const struct rdma_cm_id *id)
{
	return id->verbs && rs_is_iwarp(id->verbs->device);
}

static inline void rs_cm_set_owner(struct rdma_cm_id *id, void *owner)
{
	id->context = owner;
}

/* The name of the device that @id is bound to, or an empty one. */
const char *rs_cm_device(const struct rdma_cm_id *id);
bool rs_cm_is_on(const struct rdma_cm_id *id, const struct rs_device *device);
void rs_cm_local_addr(struct rdma_cm_id *id, union rs_addr *addr);

bool rs_cm_next_event(struct rs_cm *cm, struct rs_cm_event *event);

/*
 * The active side's steps. Each but the last is answered by an event. The first
 * makes *@id, unless that is one which was claimed and adopted.
 */
int rs_cm_resolve_addr(struct rs_cm *cm, const union rs_addr *source,
		       const union rs_addr *dest, void *owner,
		       struct rdma_cm_id **id);
int rs_cm_resolve_route(struct rdma_cm_id *id, uint8_t tos, unsigned int msec);
/* In its place. */
int rs_cm_set_path(struct rdma_cm_id *id, uint8_t tos,
		   const struct ibv_path_record *record);
int rs_cm_connect(struct rdma_cm_id *id, struct rs_qp *qp,
		  const struct rs_cm_params *params);
int rs_cm_establish(struct rdma_cm_id *id);

/* Once the address is resolved: fills in the GIDs and the partition. */
void rs_cm_path_key(const struct rdma_cm_id *id, struct rs_path_key *key);
/* Once the route is: gives its record, if there is one. */
bool rs_cm_path(const struct rdma_cm_id *id, struct ibv_path_record *record);

/* Comes before establishing or accepting, with time to post receives. */
int rs_cm_start_qp(struct rdma_cm_id *id, struct rs_qp *qp,
		   const struct rs_cm_params *params);

/* The passive side's answers. Rejecting leaves the identifier to destroy. */
int rs_cm_accept(struct rdma_cm_id *id, struct rs_qp *qp,
		 const struct rs_cm_params *params);
void rs_cm_reject(struct rdma_cm_id *id, const void *data, uint8_t len);

int rs_cm_disconnect(struct rdma_cm_id *id);
/* Tells the peer, whatever state the connection is in. */
void rs_cm_destroy(struct rdma_cm_id *id);

#endif
