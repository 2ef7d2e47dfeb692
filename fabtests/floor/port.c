/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "floor/port.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "common/program.h"

/* The code for 67 ms. */
#define ACK_TIMEOUT 14
#define RETRY_COUNT 6
#define MAX_READ_DEPTH 16

void *floor_need(const char *call, void *object)
{
	if (!object)
		ft_fail("%s: %s", call, strerror(errno));
	return object;
}

void floor_check(const char *call, int err)
{
	if (err)
		ft_fail("%s: %s", call, strerror(err > 0 ? err : errno));
}

static struct rdma_cm_id *bind_to(const char *address)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;
	struct rdma_cm_id *id;

	if (getaddrinfo(address, NULL, &hints, &found))
		ft_usage_error("-s takes an IP address, not '%s'", address);
	floor_check("rdma_create_id",
		    rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	if (rdma_bind_addr(id, found->ai_addr) || !id->verbs)
		ft_fail("no RDMA port has the address %s", address);
	freeaddrinfo(found);
	return id;
}

static uint8_t find_gid(const struct rdma_cm_id *id, const union ibv_gid *own)
{
	union ibv_gid gid;

	for (int i = 0; i <= UINT8_MAX; i++)
		if (!ibv_query_gid(id->verbs, id->port_num, i, &gid) &&
		    !memcmp(gid.raw, own->raw, sizeof(gid.raw)))
			return (uint8_t)i;
	ft_fail("the port has no GID for its address");
}

void floor_port_open(struct floor_port *port, const char *address)
{
	struct rdma_cm_id *id = bind_to(address);
	const union ibv_gid *gid = &id->route.addr.addr.ibaddr.sgid;
	struct ibv_device_attr device;
	struct ibv_port_attr link;

	floor_check("ibv_query_device", ibv_query_device(id->verbs, &device));
	floor_check("ibv_query_port",
		    ibv_query_port(id->verbs, id->port_num, &link));
	*port = (struct floor_port){
		.id = id,
		.pd = floor_need("ibv_alloc_pd", ibv_alloc_pd(id->verbs)),
		.path = { .grh = { .dgid = *gid,
				   .sgid_index = find_gid(id, gid),
				   .hop_limit = 1 },
			  .dlid = link.lid,
			  .is_global = link.link_layer ==
				       IBV_LINK_LAYER_ETHERNET,
			  .port_num = id->port_num },
		.mtu = link.active_mtu,
		.read_depth = device.max_qp_rd_atom < MAX_READ_DEPTH ?
				      (uint8_t)device.max_qp_rd_atom :
				      MAX_READ_DEPTH,
	};
}

struct ibv_cq *floor_cq_create(const struct floor_port *port, int depth)
{
	return floor_need("ibv_create_cq",
			  ibv_create_cq(port->id->verbs, depth, NULL, NULL, 0));
}

int floor_cq_poll(struct ibv_cq *cq, struct ibv_wc *wc, int count)
{
	count = ibv_poll_cq(cq, count, wc);
	if (count < 0)
		ft_fail("ibv_poll_cq failed");
	for (int i = 0; i < count; i++)
		if (wc[i].status != IBV_WC_SUCCESS)
			ft_fail("a work request failed: %s",
				ibv_wc_status_str(wc[i].status));
	return count;
}

struct ibv_qp *floor_qp_create(const struct floor_port *port, struct ibv_cq *cq,
			       struct ibv_srq *srq, struct ibv_qp_cap *capacity)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.cap = *capacity,
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(port->pd, &attr);

	/* Verbs has no query for the inline limit. */
	while (!qp && attr.cap.max_inline_data) {
		attr.cap.max_inline_data /= 2;
		qp = ibv_create_qp(port->pd, &attr);
	}
	*capacity = attr.cap;
	return floor_need("ibv_create_qp", qp);
}

/* With no RNR retries, a SEND that finds no buffer ends the run. */
void floor_qp_connect(const struct floor_port *port, struct ibv_qp *qp,
		      const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = port->path.port_num,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.ah_attr = port->path,
		.path_mtu = port->mtu,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = port->read_depth,
		.max_rd_atomic = port->read_depth,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRY_COUNT,
	};
	const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
				IBV_QP_MAX_QP_RD_ATOMIC,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS;
	     attr.qp_state++)
		floor_check("ibv_modify_qp",
			    ibv_modify_qp(qp, &attr,
					  IBV_QP_STATE | masks[attr.qp_state]));
}
