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
#include "hw/queues.h"

/* What a request can carry; replies and rejections can carry more. */
#define RS_CM_DATA_SIZE 56

struct rs_cm {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
};

enum rs_cm_event_type {
	RS_CM_REQUEST,
	RS_CM_ADDR_RESOLVED,
	RS_CM_ROUTE_RESOLVED,
	RS_CM_REPLY,
	RS_CM_ESTABLISHED,
	RS_CM_REJECTED,
	RS_CM_DISCONNECTED,
	RS_CM_FAILED,
	RS_CM_LISTENER_LOST,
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
	union rs_addr from;
	uint8_t read_depth;
	/* Private data, padded with zeros. */
	uint8_t data[RS_CM_DATA_SIZE];
};

struct rs_cm_params {
	const void *data;
	uint8_t data_len;
	uint8_t read_depth;
	uint8_t rnr_retry;
};

int rs_cm_open(struct rs_cm *cm);
void rs_cm_close(struct rs_cm *cm);

/* Takes @addr in place of any earlier one, and fills in a port of zero. */
int rs_cm_bind(struct rs_cm *cm, const struct rs_device *device,
	       union rs_addr *addr);
int rs_cm_listen(struct rs_cm *cm);

static inline int rs_cm_fd(const struct rs_cm *cm)
{
	return cm->channel->fd;
}

static inline uint8_t rs_cm_port(const struct rs_cm *cm)
{
	return cm->listener->port_num;
}

bool rs_cm_next_event(struct rs_cm *cm, struct rs_cm_event *event);

/* The active side's steps. Each but the last is answered by an event. */
int rs_cm_resolve_addr(struct rs_cm *cm, const union rs_addr *source,
		       const union rs_addr *dest, void *owner,
		       struct rdma_cm_id **id);
int rs_cm_resolve_route(struct rdma_cm_id *id);
int rs_cm_connect(struct rdma_cm_id *id, struct rs_qp *qp,
		  const struct rs_cm_params *params);
int rs_cm_establish(struct rdma_cm_id *id, struct rs_qp *qp,
		    const struct rs_cm_params *params);

/* The passive side's answers. Rejecting leaves the identifier to destroy. */
int rs_cm_accept(struct rdma_cm_id *id, struct rs_qp *qp,
		 const struct rs_cm_params *params, void *owner);
void rs_cm_reject(struct rdma_cm_id *id, const void *data, uint8_t len);

int rs_cm_disconnect(struct rdma_cm_id *id);
/* Tells the peer, whatever state the connection is in. */
void rs_cm_destroy(struct rdma_cm_id *id);

#endif
