/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Endpoints of every type, their contexts, and address vectors. A scalable
 * endpoint and each kind of context is an rs_fi_ep too, of another class.
 */
#ifndef RS_FI_EP_H
#define RS_FI_EP_H

#include "fi/objects.h"
#include "proto/raw.h"

/* One CQ for each direction, and a counter for each class of operation. */
#define RS_EP_WAITABLES (2 + RS_COUNTS_NOWHERE)

/* An endpoint's transmit or receive context. */
struct rs_fi_ctx {
	struct rs_fi_cq *cq;
	/* The calls allowed: FI_MSG, FI_READ and so on. Set by enabling. */
	uint64_t allowed;
	uint64_t op_flags;
	/* FI_COMPLETION, unless completions are selective. */
	uint64_t forced_flags;
	/*
	 * Derived from those, for msg.c: the calls that may take its short path
	 * with their default flags, the same for injects, and FI_COMPLETION.
	 */
	uint64_t plain;
	uint64_t plain_injects;
	uint64_t completion;
};

/* What a connected endpoint has before it connects. */
struct rs_fi_cm_state {
	/* Reserves the port that it was given, if any. It never listens. */
	struct rs_fi_port port;
	/* The handle of the FI_CONNREQ that it is to accept, or NULL. */
	const struct fid *request;
	struct rs_connreq_info connreq;
	/* Its "poll" is set once fi_accept() has been tried. */
	struct rs_fi_accept accept;
	/* For FI_CONNECTED or the error in its place, and for FI_SHUTDOWN. */
	struct rs_fi_event *events[2];
	uint64_t peer_credits;
	/* See peer_keys.c. */
	struct rs_list peer_keys;
	uint64_t keys_left_valid;
	bool has_invalidated;
};

/* By AV index. Each is looked up on first use, and held. */
struct rs_fi_peers {
	struct rs_peer **at;
	size_t slots;
};

struct rs_fi_ep {
	struct fid_ep fid;
	struct rs_fi_domain *domain;
	enum rs_ep_type type;
	uint64_t caps;
	/* Its core is open on its worker; and the application may use it. */
	bool is_started;
	bool enabled;
	size_t inject_size;
	struct rs_fi_ctx tx;
	struct rs_fi_ctx rx;
	/* Its worker. A connected endpoint has none until it is enabled. */
	struct rs_proto *proto;
	/* Where receives are posted: "core", or its shared context's. */
	struct rs_ep *rx_ep;
	/* The only source that they match, or NULL for any. */
	struct rs_peer *rx_peer;

	struct rs_fi_av *av;
	struct rs_list on_av;
	struct rs_fi_peers peers;
	/* The same for each named receive context. The first is unused. */
	struct rs_fi_peers *context_peers;
	size_t context_slots;

	struct rs_ep core;
	struct rs_fi_cntr *cntrs[RS_COUNTS_NOWHERE];
	/* Its CQs and counters and, once enabled, their cq_bindings. */
	struct rs_fi_waitable *waitables[RS_EP_WAITABLES];
	struct rs_cq_binding *bindings[RS_EP_WAITABLES];
	size_t waitable_count;
	size_t binding_count;
	struct rs_fi_eq *eq;
	struct rs_fi_ep *srx;
	/* Only to compare, as it may be closed first unless it is the lender.
	 */
	const void *stx;
	bool wants_srx;
	bool wants_stx;
	/* The endpoint whose worker and peers it borrows, or NULL. */
	struct rs_fi_ep *lender;
	/* For a scalable endpoint and its contexts. */
	struct rs_fi_sep *sep;
	/* Both from its first join on; see collective.c. */
	struct rs_collectives *collectives;
	struct rs_list groups;
	/* What must close first: MWs, groups, contexts, a context's sharers. */
	atomic_size_t users;
	struct rs_fi_cm_state cm;
};

#define rs_guard_worker(ep) rs_guard(&(ep)->proto->worker.lock)

extern struct fi_ops_cm rs_fi_cm_ops;

static inline bool rs_fi_ep_is(const struct rs_fi_ep *ep, size_t fclass)
{
	return ep->fid.fid.fclass == fclass;
}

/* ep.c; each @info is from rs_fi_full_hints(). */
/* Why @domain cannot have such an endpoint, or NULL. */
const char *rs_fi_ep_unmet(struct fid_domain *domain,
			   const struct fi_info *info, enum rs_ep_type type);
/* Logs that, and returns -FI_EINVAL. */
int rs_fi_refuse_open(const char *what, const char *unmet);
/* It has no worker yet. NULL without memory. */
struct rs_fi_ep *rs_fi_ep_create(struct fid_domain *domain,
				 enum rs_ep_type type,
				 const struct fi_info *info, void *context);
int rs_fi_ep_close(struct fid *fid);
int rs_fi_ep_control(struct fid *fid, int command, void *arg);

/* sep.c */
int rs_fi_tx_ctx_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
		      struct fid_ep **fid, void *context);
int rs_fi_rx_ctx_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
		      struct fid_ep **fid, void *context);

/* worker.c */
/* With the domain's lock. If @shared_by is NULL, the worker is a new one. */
int rs_fi_worker_get(struct rs_fi_ep *ep, const void *shared_by);
/*
 * The same, for a connectionless worker before it starts. The first logs
 * nothing, and the second takes a name as the application gives it, or NULL.
 */
int rs_fi_worker_bind(struct rs_worker *worker, const union rs_addr *name);
int rs_fi_worker_set_name(struct rs_fi_ep *ep, const void *from, size_t len);
/* With no lock. */
void rs_fi_worker_put(struct rs_fi_ep *ep);

/* msg.c: call it once any of the rest of @ctx has changed. */
void rs_fi_ctx_derive(const struct rs_fi_ep *ep, struct rs_fi_ctx *ctx);

/* bind.c */
int rs_fi_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
int rs_fi_ep_enable(struct rs_fi_ep *ep);
/* With the domain's lock. One that has no EQ is bound to its domain's. */
int rs_fi_ep_need_eq(struct rs_fi_ep *ep);
/* With the domain's lock: lets peers connect, and allows no call yet. */
int rs_fi_ep_start(struct rs_fi_ep *ep);
/* With the worker's lock. */
void rs_fi_ep_put_bindings(struct rs_fi_ep *ep);
/* Lets go of its CQs, counters and EQ, once its core has. */
void rs_fi_ep_unbind(struct rs_fi_ep *ep);

/* cm.c */
/* The domain's address replaces a missing, wildcard or loopback host. */
int rs_fi_make_name(const struct rs_fi_domain *domain, const void *from,
		    size_t len, union rs_addr *name);
bool rs_fi_is_loopback(const void *from, size_t len);
/* @info is from rs_fi_full_hints(). */
int rs_fi_cm_open(struct rs_fi_ep *ep, const struct fi_info *info);
/* Also safe after rs_fi_cm_open() has failed, or was never called. */
void rs_fi_cm_close(struct rs_fi_ep *ep);

/* pep.c */
/* NULL unless @handle, which may be stale, is an open passive endpoint. */
struct rs_fi_pep *rs_fi_pep_find(struct rs_fi_fabric *fabric,
				 const struct fid *handle);
int rs_fi_check_cm_data(enum rs_ep_type type, const void *data, size_t len);

/* av.c */
/* With the domain's lock. */
int rs_fi_av_bind_ep(struct fid *av, struct rs_fi_ep *ep);
void rs_fi_av_unbind_ep(struct rs_fi_ep *ep);
/* These need the worker's lock instead. */
int rs_fi_av_find_peer(struct rs_fi_ep *ep, fi_addr_t addr,
		       struct rs_peer **peer);
bool rs_fi_av_find_fi_addr(struct rs_cm_ep *cm_ep, struct rs_peer *peer);

/* ext.c */
int rs_fi_ep_ops_open(struct fid *ep, const char *name, uint64_t flags,
		      void **ops, void *context);

/* peer_keys.c, with no lock. @attr has been checked. */
int rs_fi_check_map(struct fid_ep *fid, const void *addr);
int rs_fi_map_for_peer(struct rs_fi_ep *ep,
		       const struct fi_rdmastor_map_attr *attr,
		       struct fi_rdmastor_mapping **mapping);
/* Kills the keys, and leaves the mapping to release. */
void rs_fi_peer_keys_close(struct rs_fmr_mapping *mapping);
/* The connection has gone. */
void rs_fi_peer_keys_disown(struct rs_fi_ep *ep);

#endif
