/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* libfabric's objects, and what this folder's files share. */
#ifndef RS_FI_OBJECTS_H
#define RS_FI_OBJECTS_H

#include <stdatomic.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "base/log.h"
#include "hw/ports.h"
#include "mem/fmr.h"
#include "mem/region.h"
#include "proto/ep.h"

/* The operation flags that may also be an endpoint's defaults. */
#define RS_TX_OP_FLAGS                                    \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)
#define RS_RX_OP_FLAGS FI_COMPLETION

#define RS_REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RS_RMA_IOV_LIMIT 1024
#define RS_MAX_MSG_SIZE ((size_t)1 << 40)

/* The top bit marks a protocol that libfabric has no number for. */
#define RS_FI_PROTOCOL (1U << 31 | 0x7273U)

/* An object cannot be closed while it has users. */
struct rs_fi_fabric {
	struct fid_fabric fid;
	atomic_size_t users;
};

struct rs_fi_domain {
	struct fid_domain fid;
	struct rs_fi_fabric *fabric;
	atomic_size_t users;
	/* The name of an endpoint that brings none, with a port of zero. */
	union rs_addr addr;

	struct rs_domain core;
	struct rs_fmr *fmr;
};

struct rs_fi_av {
	struct fid_av fid;
	struct rs_fi_domain *domain;
	/* Under the domain's lock. */
	struct rs_list eps;
	/* Guards the names, and comes last in the order of locks. */
	pthread_mutex_t lock;
	/* An fi_addr_t is an index. A free slot has no family. */
	union rs_addr *names;
	size_t size;
	size_t first_free;
};

struct rs_fi_cq {
	struct fid_cq fid;
	struct rs_fi_domain *domain;
	struct rs_completions queue;
	size_t entry_size;
	atomic_size_t users;
	/* The endpoints that reading it drives. Changes need their lock too. */
	struct rs_list drives;
	/* A signal that found no thread in fi_cq_sread(). */
	bool signalled;
	/* Threads in fi_cq_sread(), and those of them that a signal is waking.
	 */
	size_t sleepers;
	size_t waking;
	uint64_t signals;
	/* Someone may be watching the descriptor, unknown to us. */
	bool has_tried_wait;
};

/* One direction of an endpoint. */
struct rs_fi_side {
	struct rs_fi_ep *ep;
	struct rs_fi_cq *cq;
	struct rs_list driven;
	/* FI_MSG, FI_TAGGED, FI_READ and FI_WRITE, as far as they may be used.
	 */
	uint64_t allowed;
	uint64_t op_flags;
	/* FI_COMPLETION, unless completions are selective. */
	uint64_t forced_flags;
};

struct rs_fi_ep {
	struct fid_ep fid;
	struct rs_fi_domain *domain;
	uint64_t caps;
	bool enabled;
	struct rs_fi_side tx;
	struct rs_fi_side rx;

	struct rs_fi_av *av;
	struct rs_list on_av;
	/* The peers behind the addresses that have been used, each held. */
	struct rs_peer **peers;
	size_t peer_slots;

	struct rs_ep core;
};

/* Fills a table's slot for what we do not offer, whatever its signature. */
ssize_t rs_fi_unsupported(void);
#define RS_UNSUPPORTED(table, slot)                                  \
	.slot = (__typeof__(((struct table *)NULL)->slot))(void (*)( \
		void))rs_fi_unsupported

/* The table of an object that can only be closed. */
#define RS_CLOSE_ONLY(close_fn)                                                \
	{                                                                      \
		.size = sizeof(struct fi_ops), .close = (close_fn),            \
		RS_UNSUPPORTED(fi_ops, bind), RS_UNSUPPORTED(fi_ops, control), \
		RS_UNSUPPORTED(fi_ops, ops_open),                              \
	}

extern struct fi_ops_msg rs_fi_msg_ops;
extern struct fi_ops_tagged rs_fi_tagged_ops;
extern struct fi_ops_rma rs_fi_rma_ops;
extern struct fi_ops_atomic rs_fi_atomic_ops;
extern struct fi_ops_collective rs_fi_collective_ops;
extern struct fi_ops_mr rs_fi_mr_ops;

int rs_fi_getinfo(uint32_t version, const char *node, const char *service,
		  uint64_t flags, const struct fi_info *hints,
		  struct fi_info **info);
/* The first thing in @hints that we cannot offer, or NULL. */
const char *rs_fi_unmet_hint(const struct fi_info *hints);
/* What we offer, narrowed by @hints, which may be NULL. */
void rs_fi_fill_attrs(struct fi_info *info, const struct fi_info *hints,
		      const struct rs_port *port);
struct fid_nic *rs_fi_nic_create(const struct rs_port *port);

int rs_fi_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
		      void *context);
int rs_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **fid, void *context);
int rs_fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		  struct fid_av **fid, void *context);
int rs_fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		  struct fid_cq **fid, void *context);
int rs_fi_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context);

int rs_fi_pools_open(struct fid *domain, const char *name, uint64_t flags,
		     void **ops, void *context);

/* Spells out what naming no direction, or no kind of call, stands for. */
uint64_t rs_fi_full_caps(uint64_t caps);

/* As IBV_ACCESS_* bits. */
unsigned int rs_fi_remote_access(uint64_t access);
bool rs_fi_pieces_are_sound(const struct iovec *pieces, size_t count);
/* Logs the cause and the remedy of a registration's error. */
void rs_fi_explain_pinning(const struct rs_fi_domain *domain, int err);

/*
 * With the queue's lock, which it drops meanwhile: runs @work on an endpoint's
 * engine. Returns false, and does not wait, if another thread is in there.
 */
bool rs_fi_cq_visit(struct rs_fi_cq *cq, struct rs_fi_side *side,
		    void (*work)(struct rs_engine *engine));
ssize_t rs_fi_cq_sread(struct fid_cq *fid, void *buf, size_t count,
		       const void *cond, int timeout);
int rs_fi_cq_signal(struct fid_cq *fid);
int rs_fi_cq_control(struct fid *fid, int command, void *arg);
int rs_fi_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

struct rs_fi_domain *rs_fi_domain_use(struct fid_domain *fid);
void rs_fi_domain_unuse(struct rs_fi_domain *domain);

/* With the endpoint's lock. The first makes ep->peers[addr] valid. */
int rs_fi_av_attach_peer(struct rs_fi_ep *ep, fi_addr_t addr);
void rs_fi_av_remember_peer(struct rs_engine *engine, struct rs_peer *peer);
void rs_fi_av_forget_peer(struct rs_fi_ep *ep, fi_addr_t addr);

/* As fi_getname() wants it: what fits, and in *@len what would be needed. */
int rs_fi_copy_name(const union rs_addr *name, void *to, size_t *len);

int rs_fi_room_open(struct fid *ep, const char *name, uint64_t flags,
		    void **ops, void *context);
/* The checks of fi_open_ops() for an object whose one extension is @table. */
int rs_fi_give_ops(const char *name, uint64_t flags, void **ops,
		   const char *our_name, const void *table);

static inline void rs_fi_lock(struct rs_fi_domain *domain)
{
	rs_domain_lock(&domain->core);
}

static inline void rs_fi_unlock(struct rs_fi_domain *domain)
{
	rs_domain_unlock(&domain->core);
}

#endif
