/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Listening for connected endpoints.
 *
 * A listener belongs to no domain, since a request may come through any device,
 * and a request may be answered after its listener has closed. So both belong
 * to the fabric's CM thread, which starts with the first listener that listens.
 * Accepting moves a request from there to the iface of its new endpoint.
 *
 * These calls take the CM thread's lock, which comes after a worker's.
 */
#ifndef RS_RC_LISTENER_H
#define RS_RC_LISTENER_H

#include <stdatomic.h>

#include <rdma/fabric.h>

#include "base/list.h"
#include "base/lock.h"
#include "base/thread.h"
#include "hw/cm.h"
#include "rc/cm_data.h"

struct rs_cm_thread {
	struct rs_mutex lock;
	struct rs_cm cm;
	struct rs_thread *thread;
	bool is_watched;
	struct rs_list requests;
	uint64_t serial;
};

/* What a REQ says. */
struct rs_connreq_info {
	struct rdma_cm_id *id;
	/* Tells its request from a later one at the same place in memory. */
	uint64_t serial;
	enum rs_ep_type type;
	char device[RS_DEVICE_NAME_MAX];
	/* Set if the requester has given up. */
	int err;
	union rs_addr from;
	union rs_addr to;
	struct rs_read_depths depths;
	struct rs_cm_data cm_data;
};

struct rs_connreq {
	/* The application's name for it. The listener's owner fills it in. */
	struct fid handle;
	struct rs_cm_thread *cm_thread;
	struct rs_list link;
	/* NULL once that has closed. */
	struct rs_listener *listener;
	struct rs_connreq_info info;
};

struct rs_listener {
	/* The owner sets these four. An error from announce() rejects. */
	struct rs_cm_thread *cm_thread;
	int (*announce)(struct rs_listener *listener,
			struct rs_connreq *request,
			struct rs_private_data data);
	enum rs_ep_type type;
	atomic_size_t backlog;

	/* It holds the name, or is NULL. */
	struct rdma_cm_id *id;
	union rs_addr name;
	/* The name stands in for a loopback one, so other hosts are refused. */
	bool is_host_only;
	size_t unanswered;
};

/* Refuses what is unanswered. All listeners have closed. */
void rs_cm_thread_destroy(struct rs_cm_thread *cm_thread);

/* Takes @name, with a free port if that has none, in place of any before. */
int rs_listener_bind(struct rs_listener *listener, const union rs_addr *name);
int rs_listener_listen(struct rs_listener *listener);
void rs_listener_close(struct rs_listener *listener);

/*
 * A @handle comes from the application, and these fail with -EINVAL unless it
 * is that of an unanswered request; with a @serial, of that very one.
 */
int rs_connreq_peek(struct rs_cm_thread *cm_thread, const struct fid *handle,
		    struct rs_connreq_info *info);
int rs_connreq_reject(struct rs_cm_thread *cm_thread, const struct fid *handle,
		      uint64_t serial, struct rs_private_data data);
/* Ends the request. The events of its identifier now go to @cm and @owner. */
int rs_connreq_take(struct rs_cm_thread *cm_thread, const struct fid *handle,
		    struct rs_connreq_info *info, struct rs_cm *cm,
		    void *owner);

/* The rest serve connectionless endpoints too, and need no lock. */
/* Fails as rs_cm_data_decode() does, but fills in @info enough to refuse it. */
int rs_connreq_read(struct rs_connreq_info *info, enum rs_ep_type type,
		    const struct rs_cm_event *event,
		    struct rs_private_data *user);
/* Sends the REJ, and leaves the identifier to destroy. */
void rs_connreq_refuse(const struct rs_connreq_info *info,
		       const struct rs_cm_data *ours,
		       struct rs_private_data user);
/* Logs why @name could not be bound, and the remedy. */
void rs_explain_binding(const union rs_addr *name, int err);

#endif
