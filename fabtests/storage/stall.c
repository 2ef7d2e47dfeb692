/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A QP in the error state drops what it is sent. Two things would end the stall
 * early, and this file prevents both. The client would see its flushed work and
 * disconnect, so its CQs are made to look empty. The server's device would run
 * out of retries within 4 s, so every QP gets a longer acknowledgement
 * time-out.
 */
#include "storage/stall.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <string.h>

#include "common/program.h"

/* 4.096 us times two to this power: 8.6 s. */
#define ACK_TIMEOUT 21

static _Thread_local struct stall *watched;

/* The driver's. All endpoints are on one device. */
static struct ibv_context_ops driver;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct ibv_cq *_Atomic muted[2 * STALL_MAX_CLIENTS];
static _Atomic size_t muted_count;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr)
{
	if (watched && wr->opcode == IBV_WR_SEND)
		watched->qp = qp;
	return driver.post_send(qp, wr, bad_wr);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	int found = 0;

	for (size_t i = muted_count; i-- && !found;)
		found = muted[i] == cq;
	return found ? 0 : driver.poll_cq(cq, count, wc);
}

static void wrap(struct ibv_context_ops *ops)
{
	pthread_mutex_lock(&lock);
	if (!driver.post_send)
		driver = *ops;
	if (ops->post_send == driver.post_send) {
		ops->post_send = post_send;
		ops->poll_cq = poll_cq;
	}
	pthread_mutex_unlock(&lock);
}

/* Takes the place of libibverbs' own, for providers and for librdmacm. */
__attribute__((visibility("default"))) int
ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	__typeof__(ibv_modify_qp) *modify = dlsym(RTLD_NEXT, "ibv_modify_qp");
	struct ibv_qp_attr patient = *attr;

	if (!modify)
		ft_fail("cannot find libibverbs' ibv_modify_qp()");
	wrap(&qp->context->ops);
	patient.timeout = ACK_TIMEOUT;
	return modify(qp, &patient, attr_mask);
}

void stall_watch(struct stall *stall)
{
	watched = stall;
}

void stall_begin(struct stall *stall)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp *qp = stall->qp;
	int err;

	if (!qp)
		return;
	muted[muted_count] = qp->send_cq;
	muted[muted_count + 1] = qp->recv_cq;
	muted_count += 2;
	err = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	if (err)
		ft_fail("ibv_modify_qp: %s", strerror(err));
	stall->qp = NULL;
}

void stall_end_all(void)
{
	muted_count = 0;
}
