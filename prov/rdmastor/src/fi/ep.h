/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Endpoints of every kind, shared receive contexts, and address vectors. */
#ifndef RS_FI_EP_H
#define RS_FI_EP_H

#include "fi/objects.h"
#include "proto/raw.h"

/* One direction of an endpoint. */
struct rs_fi_side {
	struct rs_fi_ep *ep;
	struct rs_fi_cq *cq;
	/*
	 * The kinds of call that may be used, as the flags of their
	 * completions.
	 */
	uint64_t allowed;
	uint64_t op_flags;
	/* FI_COMPLETION, unless completions are selective. */
	uint64_t forced_flags;
};

/* What a connected endpoint has before it connects. */
struct rs_fi_cm_state {
	/* Holds its name, if it was given one with a port. It never listens. */
	struct rs_listener bound;
	/* The request that it is to accept, or NULL. */
	const struct fid *request;
	struct rs_connreq_info connreq;
	/* For its start and its end. */
	struct rs_fi_event *events[2];
	uint64_t peer_credits;
};

struct rs_fi_ep {
	struct fid_ep fid;
	struct rs_fi_domain *domain;
	enum rs_ep_type kind;
	uint64_t caps;
	bool enabled;
	size_t inject_size;
	struct rs_fi_side tx;
	struct rs_fi_side rx;
	/* Its worker. A connected endpoint has none until it is enabled. */
	struct rs_proto *proto;
	/*
	 * Whose its receives are, and the peer that they are for, if only one.
	 */
	struct rs_ep *rx_ep;
	struct rs_peer *rx_peer;

	struct rs_fi_av *av;
	struct rs_list on_av;
	/* The peers behind the addresses that have been used, each held. */
	struct rs_peer **peers;
	size_t peer_slots;

	struct rs_ep core;
	struct rs_fi_cntr *cntrs[RS_COUNTS_NOWHERE];
	/* One for each queue and each counter. */
	struct rs_cq_binding *bindings[2 + RS_COUNTS_NOWHERE];
	size_t binding_count;
	struct rs_fi_eq *eq;
	struct rs_fi_ep *srx;
	bool wants_srx;
	/* Its windows; or for a shared context, its endpoints. */
	atomic_size_t users;
	struct rs_fi_cm_state cm;
};

struct rs_fi_window {
	struct fi_rdmastor_window public;
	struct rs_fi_domain *domain;
	/*
	 * Set if it is a lease, and otherwise only the grant in that is used.
	 */
	struct rs_fi_ep *ep;
	struct rs_mw2 mw2;
};

extern struct fi_ops_cm rs_fi_cm_ops;

/* worker.c; with the domain's lock. With @shared_by NULL, the worker is new. */
int rs_fi_worker_get(struct rs_fi_ep *ep, const void *shared_by,
		     const union rs_addr *name);
void rs_fi_worker_put(struct rs_fi_ep *ep);

/* bind.c */
int rs_fi_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
int rs_fi_ep_enable(struct rs_fi_ep *ep);
/* With the engine's lock. */
void rs_fi_ep_put_bindings(struct rs_fi_ep *ep);
void rs_fi_ep_unbind(struct rs_fi_ep *ep);

/* cm.c */
/*
 * A name with no host or a loopback one, or none at all, is completed from the
 * domain's.
 */
int rs_fi_make_name(const struct rs_fi_domain *domain, const void *from,
		    size_t len, union rs_addr *name);
bool rs_fi_names_loopback(const void *from, size_t len);
int rs_fi_cm_open(struct rs_fi_ep *ep, const struct fi_info *info);
/* Also accepts one that failed to open. */
void rs_fi_cm_close(struct rs_fi_ep *ep);

/* pep.c */
/* NULL unless @handle, which may be stale, is an open passive endpoint. */
struct rs_fi_pep *rs_fi_pep_find(struct rs_fi_fabric *fabric,
				 const struct fid *handle);
int rs_fi_check_cm_data(enum rs_ep_type type, const void *data, size_t len);

/* av.c */
/* With the domain's lock. */
int rs_fi_av_bind_ep(struct fid *av, struct rs_fi_ep *ep);
/* The rest need the engine's lock, and the last the domain's too. */
int rs_fi_av_attach_peer(struct rs_fi_ep *ep, fi_addr_t addr);
void rs_fi_av_find_fi_addr(struct rs_cm_ep *cm_ep, struct rs_peer *peer);
void rs_fi_av_unbind_ep(struct rs_fi_ep *ep);

/* ep_ops.c */
int rs_fi_ep_ops_open(struct fid *ep, const char *name, uint64_t flags,
		      void **ops, void *context);

/* pools.c */
/* Checks the arguments, and gives a window that is still to be opened. */
int rs_fi_window_create(struct rs_fi_domain *domain, struct iovec range,
			uint64_t access, struct rs_fi_window **window);
/* Hands it out; or after an @err, which it returns, frees it. */
int rs_fi_window_publish(struct rs_fi_window *window, int err,
			 struct fi_rdmastor_window **out);

#endif
