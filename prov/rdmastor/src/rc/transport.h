/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The verbs transport: a reliable connected QP for each peer, made through
 * rdma_cm. The layers above reach it through core/transport.h. Only what
 * libfabric's connection calls need beyond that is here and in listener.h.
 */
#ifndef RS_RC_TRANSPORT_H
#define RS_RC_TRANSPORT_H

#include "core/conn.h"
#include "rc/listener.h"

/*
 * These two need the domain's lock. An RS_EP_RDM worker has to be bound before
 * it starts. It takes @name, with a free port if that has none.
 */
int rs_rc_open(struct rs_worker *worker, struct rs_rail *rail);
int rs_rc_bind(struct rs_worker *worker, const union rs_addr *name);

/* Gives the peer of a connected endpoint its one connection, which is idle. */
int rs_rc_create_conn(struct rs_peer *peer);

/*
 * Takes the buffers and the QP of one more connection, to see whether they fit.
 * It never connects, and lasts until the worker shuts down.
 */
int rs_rc_try_conn(struct rs_worker *worker);

#endif
