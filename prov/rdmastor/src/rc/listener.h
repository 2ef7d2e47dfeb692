/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The requests that come through rdma_cm; see core/listener.h. */
#ifndef RS_RC_LISTENER_H
#define RS_RC_LISTENER_H

#include "core/listener.h"
#include "hw/cm.h"
#include "rc/cm_data.h"

/* A fabric's event channel for all its listeners. Zeroed, it is not open. */
struct rs_rc_channel {
	struct rs_cm_source source;
	/* Set once that watches it. */
	struct rs_cm_thread *cm_thread;
	struct rs_cm cm;
};

/* Holds a name in rdma_cm's port space. Zeroed, it holds none. */
struct rs_rc_port {
	struct rdma_cm_id *id;
};

/* What a REQ says. */
struct rs_rc_connreq {
	struct rs_connreq base;
	struct rdma_cm_id *id;
	/* Set if the requester has given up. */
	int err;
	struct rs_read_depths depths;
	struct rs_cm_data cm_data;
};

#define rs_rc_connreq_of(request) \
	rs_container_of(request, struct rs_rc_connreq, base)

/* The CM thread has been destroyed. */
void rs_rc_channel_close(struct rs_rc_channel *channel);

/* Takes *@name, and writes back a free port if that has none. */
int rs_rc_port_bind(struct rs_rc_port *port, union rs_addr *name);
/* These two need the CM thread's lock. */
int rs_rc_port_listen(struct rs_rc_port *port, struct rs_rc_channel *channel,
		      struct rs_listener *listener);
void rs_rc_port_close(struct rs_rc_port *port);

#endif
