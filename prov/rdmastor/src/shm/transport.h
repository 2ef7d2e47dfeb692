/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The transport within a node: a pair of rings in shared memory for each peer
 * of this user and network namespace. It needs no device. The layers above
 * reach it through core/transport.h, and need only this beyond that.
 */
#ifndef RS_SHM_TRANSPORT_H
#define RS_SHM_TRANSPORT_H

#include "core/conn.h"
#include "core/listener.h"

/*
 * These two need the domain's lock. An RS_EP_RDM worker has to be bound before
 * it starts. With no device it takes @name, with a free port if that has none.
 * With one, neither fails: the device then reaches the node's peers too.
 */
int rs_shm_open(struct rs_worker *worker);
int rs_shm_bind(struct rs_worker *worker, const union rs_addr *name);

/* Gives the peer of a connected endpoint a connection that is idle. */
int rs_shm_create_conn(struct rs_peer *peer);

/* A name for connected endpoints, and the requests that come to it. */
struct rs_shm_listener;

/*
 * Writes back a free port if @name has none. @is_alone says that no rdma_cm
 * listener shares the name.
 */
int rs_shm_listener_create(struct rs_shm_listener **listener,
			   union rs_addr *name, bool is_alone);
/* From its start on, it needs the CM thread's lock. */
int rs_shm_listener_start(struct rs_shm_listener *listener,
			  struct rs_listener *owner);
void rs_shm_listener_destroy(struct rs_shm_listener *listener);

#endif
