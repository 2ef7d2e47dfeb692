/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Listening for connected endpoints, whatever the transport.
 *
 * A listener belongs to no domain, since a request may come through any device,
 * and a request may be answered after its listener has closed. So both belong
 * to the fabric's CM thread, which starts with the first listener that listens.
 * Accepting moves a request from there to an iface of its new endpoint.
 *
 * The CM thread's lock comes after a worker's.
 */
#ifndef RS_CORE_LISTENER_H
#define RS_CORE_LISTENER_H

#include <stdatomic.h>

#include <rdma/fabric.h>

#include "base/list.h"
#include "base/lock.h"
#include "base/thread.h"
#include "core/cm_ep.h"
#include "hw/device.h"

struct rs_cm_thread {
	struct rs_mutex lock;
	struct rs_thread *thread;
	struct rs_list sources;
	struct rs_list requests;
	uint64_t serial;
};

/* A transport's descriptor, which the CM thread watches. */
struct rs_cm_source {
	struct rs_list link;
	int fd;
	bool has_input;
	void (*on_input)(struct rs_cm_source *source);
};

struct rs_connreq_info {
	/* Tells its request from a later one at the same place in memory. */
	uint64_t serial;
	enum rs_ep_type type;
	/* Empty unless it came through one. */
	char device[RS_DEVICE_NAME_MAX];
	union rs_addr from;
	union rs_addr to;
};

/* A transport's request begins with this, and is freed once it is answered. */
struct rs_connreq {
	/* The application's name for it. The listener's owner fills it in. */
	struct fid handle;
	const struct rs_connreq_ops *ops;
	struct rs_cm_thread *cm_thread;
	struct rs_list link;
	/* NULL once that has closed. */
	struct rs_listener *listener;
	struct rs_connreq_info info;
};

struct rs_connreq_ops {
	void (*reject)(struct rs_connreq *request, struct rs_private_data data);
	/* Moves it to @peer's connection, or fails and changes nothing. */
	int (*take)(struct rs_connreq *request, struct rs_peer *peer);
	/* Follows that, with the worker's lock alone. */
	void (*accept)(struct rs_connreq *request, struct rs_peer *peer);
};

struct rs_listener {
	/* The owner sets these four. An error from announce() rejects. */
	struct rs_cm_thread *cm_thread;
	int (*announce)(struct rs_listener *listener,
			struct rs_connreq *request,
			struct rs_private_data data);
	enum rs_ep_type type;
	atomic_size_t backlog;

	union rs_addr name;
	/* The name stands in for a loopback one, so other hosts are refused. */
	bool is_host_only;
	size_t unanswered;
};

/* @cm_thread is zeroed. */
void rs_cm_thread_init(struct rs_cm_thread *cm_thread);
/* Refuses what is unanswered. All listeners have closed. */
void rs_cm_thread_destroy(struct rs_cm_thread *cm_thread);

/* These four need the CM thread's lock. */
int rs_cm_thread_watch(struct rs_cm_thread *cm_thread,
		       struct rs_cm_source *source, int fd);
void rs_cm_thread_unwatch(struct rs_cm_thread *cm_thread,
			  struct rs_cm_source *source);
/* @request has its ops and info. If it is refused, it is still the caller's. */
enum rs_reject_reason rs_listener_queue(struct rs_listener *listener,
					struct rs_connreq *request,
					struct rs_private_data data);
/* Its requests stay, for the application to answer. */
void rs_listener_disown(struct rs_listener *listener);

/*
 * These take that lock. A @handle comes from the application, and they fail
 * with -EINVAL unless it is that of an unanswered request; with a @serial, of
 * that very one.
 */
int rs_connreq_peek(struct rs_cm_thread *cm_thread, const struct fid *handle,
		    struct rs_connreq_info *info);
int rs_connreq_reject(struct rs_cm_thread *cm_thread, const struct fid *handle,
		      uint64_t serial, struct rs_private_data data);
/* Starts the idle connection of @peer, whose endpoint hears the outcome. */
int rs_connreq_accept(struct rs_cm_thread *cm_thread, const struct fid *handle,
		      uint64_t serial, struct rs_peer *peer,
		      struct rs_private_data data);

/* Logs why @name could not be bound, and the remedy. */
void rs_explain_binding(const union rs_addr *name, int err);

#endif
