/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The device's port that has an address, and queue pairs that loop back on it.
 */
#ifndef FT_FLOOR_PORT_H
#define FT_FLOOR_PORT_H

#include <rdma/rdma_cma.h>

struct floor_port {
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_ah_attr path;
	enum ibv_mtu mtu;
	uint8_t read_depth;
};

/* For calls that return an object, and for those that return an errno. */
void *floor_need(const char *call, void *object);
void floor_check(const char *call, int err);

void floor_port_open(struct floor_port *port, const char *address);

struct ibv_cq *floor_cq_create(const struct floor_port *port, int depth);
/* Exits on a completion that failed. */
int floor_cq_poll(struct ibv_cq *cq, struct ibv_wc *wc, int count);

/* Without @srq it cannot receive. */
struct ibv_qp *floor_qp_create(const struct floor_port *port, struct ibv_cq *cq,
			       struct ibv_srq *srq,
			       struct ibv_qp_cap *capacity);
void floor_qp_connect(const struct floor_port *port, struct ibv_qp *qp,
		      const struct ibv_qp *peer);

#endif
