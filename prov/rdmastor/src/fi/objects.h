/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* libfabric's objects, and what this folder's files share. */
#ifndef RS_FI_OBJECTS_H
#define RS_FI_OBJECTS_H

#include <stdatomic.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "base/log.h"
#include "fi/compat.h"
#include "hw/ports.h"
#include "mr/fmr.h"
#include "mr/region.h"
#include "proto/proto.h"
#include "rc/transport.h"

/* The operation flags that may also be an endpoint's defaults. */
#define RS_RAW_TX_OP_FLAGS \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)
#define RS_TX_OP_FLAGS \
	(RS_RAW_TX_OP_FLAGS | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define RS_RAW_RX_OP_FLAGS FI_COMPLETION
#define RS_RX_OP_FLAGS (RS_RAW_RX_OP_FLAGS | FI_MULTI_RECV)

#define RS_REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RS_RMA_IOV_LIMIT 1024
#define RS_MAX_MSG_SIZE ((size_t)1 << 40)
/* A raw message is one region, and devices limit those. */
#define RS_MAX_RAW_SIZE (512 * RS_MIB)
#define RS_RAW_RECV_DEPTH 1024

/* The top bit marks a protocol that libfabric has no number for. */
#define RS_FI_PROTOCOL (1U << 31 | 0x7273U)

/* An object cannot be closed while it has users. */
struct rs_fi_fabric {
	struct fid_fabric fid;
	atomic_size_t users;
	struct rs_cm_thread cm_thread;
	/* Under the switchboard's lock. */
	struct rs_list peps;
};

struct rs_fi_domain {
	struct fid_domain fid;
	struct rs_fi_fabric *fabric;
	atomic_size_t users;
	/* The name of an endpoint that brings none, with a port of zero. */
	union rs_addr addr;
	/* Its keys go to peers that know only those of a device. */
	bool is_raw;
	/* For endpoints without their own, and perhaps for registrations. */
	struct rs_fi_eq *eq;
	bool reports_regions;
	/* The counters that have been bound to a region; see worker.c. */
	struct rs_list region_cntrs;

	struct rs_domain core;
	struct rs_fmr *fmr;
};

/* The threads that have been told of a counter's latest change. */
struct rs_fi_told {
	uint64_t changes;
	struct rs_list threads;
};

/* What an application can wait for, or put in a poll set. */
struct rs_fi_waitable {
	struct rs_wait *wait;
	struct fid *fid;
	atomic_size_t users;
	/* With the bell's lock. Each poll set brings its own @told. */
	bool (*has_news)(struct rs_fi_waitable *waitable,
			 struct rs_fi_told *told);
	struct rs_fi_told told;
	struct rs_fi_wait_set *set;
	struct rs_list on_set;
};

struct rs_fi_cq {
	struct fid_cq fid;
	struct rs_fi_domain *domain;
	struct rs_cq queue;
	size_t entry_size;
	/* Entries taken since a read last made progress. */
	size_t coasted;
	struct rs_fi_waitable waitable;
	/* A signal that found no thread in fi_cq_sread(). */
	bool signalled;
	/*
	 * Threads in fi_cq_sread(), and those of them that a signal is waking.
	 */
	size_t readers;
	size_t waking;
	uint64_t signals;
};

struct rs_fi_cntr {
	struct fid_cntr fid;
	struct rs_fi_domain *domain;
	struct rs_counter core;
	/* Under its lock: the errors that the application has been told of. */
	uint64_t errors_known;
	struct rs_fi_waitable waitable;
	struct rs_list on_domain;
};

/* Its lock comes last in the order. */
struct rs_fi_eq {
	struct fid_eq fid;
	struct rs_fi_fabric *fabric;
	struct rs_wait wait;
	struct rs_list events;
	struct rs_fi_waitable waitable;
};

struct rs_fi_pep {
	struct fid_pep fid;
	struct rs_fi_fabric *fabric;
	/* Each request comes with a copy. */
	struct fi_info *info;
	struct rs_fi_eq *eq;
	bool is_listening;
	struct rs_list link;
	struct rs_listener core;
};

/*
 * The object whose fid is @ptr, be that a struct fid or one that starts with
 * it.
 */
#define rs_fi_object(ptr, name) rs_container_of(ptr, struct rs_fi_##name, fid)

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

#define RS_WAITABLE_OPS(close_fn)                                            \
	{                                                                    \
		.size = sizeof(struct fi_ops), .close = (close_fn),          \
		.control = rs_fi_wait_control, RS_UNSUPPORTED(fi_ops, bind), \
		RS_UNSUPPORTED(fi_ops, ops_open),                            \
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
/* The kind of endpoint that @info is for, or that comes first if it is open. */
enum rs_ep_type rs_fi_kind_of(const struct fi_info *info);
/* The first thing in @hints that we cannot offer on that @kind, or NULL. */
const char *rs_fi_unmet_hint(const struct fi_info *hints, enum rs_ep_type kind);
uint64_t rs_fi_caps_of(enum rs_ep_type kind);
uint64_t rs_fi_op_flags_of(enum rs_ep_type kind, bool transmit);
/* What we offer, narrowed by @hints, which may be NULL. */
void rs_fi_fill_attrs(struct fi_info *info, const struct fi_info *hints,
		      enum rs_ep_type kind, const struct rs_port *port);
bool rs_fi_has_chosen_keys(const struct fi_info *info);
struct fid_nic *rs_fi_nic_create(const struct rs_port *port);

int rs_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **fid, void *context);
int rs_fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		  struct fid_av **fid, void *context);
int rs_fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		  struct fid_cq **fid, void *context);
int rs_fi_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context);
int rs_fi_srx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
		   struct fid_ep **fid, void *context);
int rs_fi_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		   struct fid_pep **fid, void *context);
int rs_fi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		  struct fid_eq **fid, void *context);
int rs_fi_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		    struct fid_cntr **fid, void *context);
int rs_fi_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
			struct fid_wait **fid);
int rs_fi_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr,
			struct fid_poll **fid);
int rs_fi_query_atomic(struct fid_domain *domain, enum fi_datatype type,
		       enum fi_op op, struct fi_atomic_attr *attr,
		       uint64_t flags);

int rs_fi_pools_open(struct fid *domain, const char *name, uint64_t flags,
		     void **ops, void *context);

/* Spells out what naming no direction, or no kind of call, stands for. */
uint64_t rs_fi_full_caps(uint64_t caps, enum rs_ep_type kind);

/* As RS_ACCESS_REMOTE_* bits. */
unsigned int rs_fi_remote_access(uint64_t access);
bool rs_fi_pieces_are_sound(const struct iovec *pieces, size_t count);
/* Logs the cause and the remedy of a registration's error. */
void rs_fi_explain_pinning(const struct rs_fi_domain *domain, int err);

/* worker.c; with no lock. In between, reading @cntr polls every worker. */
int rs_fi_workers_bind(struct rs_fi_cntr *cntr);
void rs_fi_workers_unbind(struct rs_fi_cntr *cntr);

/* wait.c */
/* Logs why, and fails, unless an object can have this wait object. */
int rs_fi_check_wait_obj(enum fi_wait_obj wait_obj, const struct fid_wait *set);
/*
 * The caller has set its bell, its fid and its call. @set counts with
 * FI_WAIT_SET.
 */
int rs_fi_waitable_open(struct rs_fi_waitable *waitable,
			enum fi_wait_obj wait_obj, struct fid_wait *set);
/* Fails with -FI_EBUSY while it has users. */
int rs_fi_waitable_close(struct rs_fi_waitable *waitable);
/* NULL for any other class. */
struct rs_fi_waitable *rs_fi_waitable_of(struct fid *fid);
int rs_fi_wait_control(struct fid *fid, int command, void *arg);
/* The rs_now() time at which a @timeout in milliseconds ends. */
uint64_t rs_fi_deadline(int timeout);
int rs_fi_trywait(struct fid_fabric *fabric, struct fid **fids, int count);

struct rs_fi_domain *rs_fi_domain_use(struct fid_domain *fid);
void rs_fi_domain_unuse(struct rs_fi_domain *domain);

/* eq.c */
struct rs_fi_event;
/*
 * With room for any private data. Making it early lets posting it never fail.
 */
struct rs_fi_event *rs_fi_event_create(void);
/* Each of these takes over @event, and the first @info too. */
void rs_fi_eq_post_cm(struct rs_fi_eq *eq, struct rs_fi_event *event,
		      uint32_t type, struct fid *fid, struct fi_info *info,
		      struct rs_private_data data);
void rs_fi_eq_post_done(struct rs_fi_eq *eq, struct rs_fi_event *event,
			uint32_t type, const struct fi_eq_entry *entry);
void rs_fi_eq_post_error(struct rs_fi_eq *eq, struct rs_fi_event *event,
			 const struct fi_eq_entry *entry, int err,
			 struct rs_private_data data);
/* Makes *@slot the event queue @other, of @fabric. */
int rs_fi_eq_bind(struct rs_fi_eq **slot, struct fid *other,
		  const struct rs_fi_fabric *fabric);
/*
 * Drops the events that name @fid. It takes NULL for @eq, and so does the next.
 */
void rs_fi_eq_forget(struct rs_fi_eq *eq, const struct fid *fid);
void rs_fi_eq_unbind(struct rs_fi_eq *eq, const struct fid *fid);

/* answers.c */
/* Answers fi_getopt() with a size_t. */
int rs_fi_give_size(size_t size, void *value, size_t *len);
/* Puts a copy of @addr, unless that has no family, in place of *@to. */
bool rs_fi_set_addr(void **to, size_t *len, const union rs_addr *addr);
/*
 * Copies to the room that a reader of errors has brought, or else lends some.
 */
void rs_fi_give_err_data(void **to, size_t *size, const void *data, size_t len);

/* As fi_getname() wants it: what fits, and in *@len what would be needed. */
int rs_fi_copy_name(const union rs_addr *name, void *to, size_t *len);

/* The checks of fi_open_ops() for an object whose one extension is @table. */
int rs_fi_give_ops(const char *name, uint64_t flags, void **ops,
		   const char *our_name, const void *table);

static inline void rs_fi_lock(struct rs_fi_domain *domain)
{
	rs_mutex_lock(&domain->core.lock);
}

static inline void rs_fi_unlock(struct rs_fi_domain *domain)
{
	rs_mutex_unlock(&domain->core.lock);
}

#endif
