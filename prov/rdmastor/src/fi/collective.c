/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Joining a group, and the collective calls. */
#include "proto/collective.h"

#include "fi/av.h"
#include "fi/call.h"

/* Every level is met, as a completion means that the result is there. */
#define COLLECTIVE_FLAGS (RS_TX_OP_FLAGS | FI_MORE | FI_SEND | FI_RECV)

/* Under the worker's lock. */
struct rs_fi_mc {
	struct fid_mc fid;
	struct rs_fi_ep *ep;
	struct rs_list link;
	/* NULL if the endpoint is no member. */
	struct rs_group *group;
	bool has_joined;
	/* For the join's outcome, until that is posted. */
	struct rs_fi_event *event;
	size_t size;
	fi_addr_t members[];
};

int rs_fi_query_collective(struct fid_domain *domain,
			   enum fi_collective_op kind,
			   struct fi_collective_attr *attr, uint64_t flags)
{
	int size;

	if (!attr || attr->mode)
		return -FI_EINVAL;
	if (flags)
		return -FI_EBADFLAGS;
	size = rs_fi_object(domain, domain)->is_raw ?
		       -FI_ENOSYS :
		       rs_collective_element(kind, attr->datatype, attr->op);
	if (size < 0)
		return size;
	attr->datatype_attr.size = (size_t)size;
	attr->datatype_attr.count = size ? RS_MAX_MSG_SIZE / (size_t)size : 0;
	attr->max_members = RS_MAX_MEMBERS;
	return 0;
}

static int check_ep(const struct rs_fi_ep *ep)
{
	if (!(ep->caps & FI_COLLECTIVE))
		return -FI_EOPNOTSUPP;
	return ep->enabled ? 0 : -FI_EOPBADSTATE;
}

static void on_joined(void *arg, int err)
{
	struct rs_fi_mc *mc = arg;
	const struct fi_eq_entry entry = { &mc->fid.fid, mc->fid.fid.context,
					   0 };

	mc->has_joined = !err;
	rs_fi_eq_post(mc->ep->eq, mc->event, FI_JOIN_COMPLETE, entry, err,
		      RS_NO_DATA);
	mc->event = NULL;
}

static int mc_close(struct fid *fid)
{
	struct rs_fi_mc *mc = rs_fi_object(fid, mc);
	struct rs_fi_ep *ep = mc->ep;

	rs_lock(&ep->proto->worker.lock);
	rs_list_remove(&mc->link);
	if (mc->group)
		rs_group_leave(mc->group);
	rs_unlock(&ep->proto->worker.lock);
	rs_fi_eq_purge(ep->eq, fid);
	ep->users--;
	free(mc->event);
	free(mc);
	return 0;
}

static struct fi_ops mc_fid_ops = RS_CLOSE_ONLY(mc_close);

/* The rank stays at the size if the endpoint is no member. */
static int find_place(const struct rs_fi_mc *mc, struct rs_join *join)
{
	const struct rs_fi_av *av = mc->ep->av;

	for (size_t i = 0; i < mc->size; i++) {
		const union rs_addr *name;

		if (!rs_fi_av_holds(av, mc->members[i])) {
			rs_warn("member %zu of the set has left the address vector\n",
				i);
			return -FI_EINVAL;
		}
		name = &av->entries[mc->members[i]]->name;
		join->hash = rs_hash_pair(rs_addr_hash(name),
					  join->hash ^ join->hash >> 32);
		if (!rs_addr_compare(name, &mc->ep->proto->worker.name))
			join->rank = i;
	}
	return 0;
}

/* With the domain's lock. */
static int start_join(struct rs_fi_mc *mc)
{
	struct rs_join join = {
		.rank = mc->size, .size = mc->size, .done = on_joined, .arg = mc
	};
	size_t ranks[RS_MAX_NEIGHBOURS], count;
	struct rs_fi_ep *ep = mc->ep;
	int err = find_place(mc, &join);

	if (err)
		return err;
	rs_guard_inner(&ep->proto->worker.lock);
	if (join.rank == mc->size) {
		on_joined(mc, 0);
		return 0;
	}
	count = rs_tree_neighbours(join.rank, join.size, ranks);
	for (size_t i = 0; !err && i < count; i++)
		err = rs_fi_find_peer(ep, mc->members[ranks[i]],
				      &join.neighbours[i]);
	if (err)
		return err;
	if (!ep->collectives) {
		rs_list_init(&ep->groups);
		ep->collectives = rs_collectives_open(ep->proto, &ep->core);
	}
	mc->group = ep->collectives ? rs_group_join(ep->collectives, &join) :
				      NULL;
	if (!mc->group)
		return -FI_ENOMEM;
	rs_list_append(&ep->groups, &mc->link);
	/* The application may now wait on its EQ alone. */
	rs_worker_hand_over(&ep->proto->worker);
	return 0;
}

static int join_set(struct rs_fi_ep *ep, const struct rs_fi_av_set *set,
		    struct fid_mc **fid, void *context)
{
	struct rs_fi_mc *mc;
	int err;

	rs_guard_domain(ep->domain);
	if (set->av != ep->av || !set->count || set->count > RS_MAX_MEMBERS)
		return -FI_EINVAL;
	if (!ep->tx.cq && !ep->tx.allowed)
		return -FI_ENOCQ;
	if (rs_fi_ep_need_eq(ep))
		return -FI_ENOEQ;
	mc = calloc(1, sizeof(*mc) + set->count * sizeof(*mc->members));
	if (!mc)
		return -FI_ENOMEM;
	mc->fid = (struct fid_mc){ { FI_CLASS_MC, context, &mc_fid_ops },
				   (uintptr_t)mc };
	mc->ep = ep;
	mc->size = set->count;
	memcpy(mc->members, set->members, set->count * sizeof(*mc->members));
	rs_list_init(&mc->link);
	mc->event = rs_fi_event_create();
	err = mc->event ? start_join(mc) : -FI_ENOMEM;
	if (err) {
		free(mc->event);
		free(mc);
		return err;
	}
	ep->users++;
	*fid = &mc->fid;
	return 0;
}

/* A group needs no parent, so the address that comes with the set is unused. */
int rs_fi_join(struct fid_ep *fid, const void *addr, uint64_t flags,
	       struct fid_mc **mc, void *context)
{
	const struct fi_collective_addr *collective = addr;
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	int err = flags & FI_COLLECTIVE ? check_ep(ep) : -FI_ENOSYS;

	if (err)
		return err;
	if (flags != FI_COLLECTIVE &&
	    flags != (FI_COLLECTIVE | FI_SEND | FI_RECV))
		return -FI_EBADFLAGS;
	if (!collective || !collective->set ||
	    collective->set->fid.fclass != FI_CLASS_AV_SET)
		return -FI_EINVAL;
	return join_set(ep, rs_fi_object(collective->set, av_set), mc, context);
}

/* @addr may be anything, so it is only compared. */
static struct rs_fi_mc *find_joined(struct rs_fi_ep *ep, fi_addr_t addr)
{
	struct rs_fi_mc *mc;

	if (ep->collectives)
		rs_list_for_each(mc, &ep->groups, struct rs_fi_mc, link)
			if (mc->fid.fi_addr == addr && mc->has_joined)
				return mc;
	rs_warn("a collective needs the fi_mc_addr() of a group that this endpoint has joined as a member\n");
	return NULL;
}

static bool has_root(enum fi_collective_op kind)
{
	return kind == FI_BROADCAST || kind == FI_REDUCE ||
	       kind == FI_SCATTER || kind == FI_GATHER;
}

static ssize_t start(struct fid_ep *fid, fi_addr_t group, fi_addr_t root,
		     uint64_t flags, struct rs_collective_call call)
{
	struct rs_fi_ep *ep = rs_fi_ep_of(fid);
	int size = rs_collective_element(call.kind, call.type, call.op);
	int err = check_ep(ep);
	struct rs_fi_mc *mc;
	size_t most;

	if (err || size < 0)
		return err ?: size;
	if (flags & ~COLLECTIVE_FLAGS)
		return -FI_EBADFLAGS;
	call.wants_completion = (flags | ep->tx.forced_flags) & FI_COMPLETION;
	rs_guard_worker(ep);
	mc = find_joined(ep, group);
	if (!mc)
		return -FI_EINVAL;
	most = size ? RS_MAX_MSG_SIZE / (size_t)size : 0;
	if (call.kind == FI_ALLGATHER || call.kind == FI_GATHER ||
	    call.kind == FI_SCATTER)
		most /= mc->size;
	if (call.count > most)
		return -FI_EMSGSIZE;
	while (has_root(call.kind) && mc->members[call.root] != root)
		if (++call.root == mc->size) {
			rs_warn("a collective's root is a member's address in the address vector\n");
			return -FI_EINVAL;
		}
	return rs_group_start(mc->group, &call);
}

#define CALL(...) \
	((struct rs_collective_call){ __VA_ARGS__, .context = context })

static ssize_t coll_barrier2(struct fid_ep *fid, fi_addr_t group,
			     uint64_t flags, void *context)
{
	return start(fid, group, 0, flags, CALL(.kind = FI_BARRIER));
}

static ssize_t coll_barrier(struct fid_ep *fid, fi_addr_t group, void *context)
{
	return coll_barrier2(fid, group, rs_fi_tx_flags(fid), context);
}

static ssize_t coll_broadcast(struct fid_ep *fid, void *buf, size_t count,
			      void *desc, fi_addr_t group, fi_addr_t root,
			      enum fi_datatype type, uint64_t flags,
			      void *context)
{
	return start(fid, group, root, flags,
		     CALL(FI_BROADCAST, type, FI_NOOP, buf, buf, count));
}

static ssize_t coll_allreduce(struct fid_ep *fid, const void *buf, size_t count,
			      void *desc, void *result, void *result_desc,
			      fi_addr_t group, enum fi_datatype type,
			      enum fi_op op, uint64_t flags, void *context)
{
	return start(fid, group, 0, flags,
		     CALL(FI_ALLREDUCE, type, op, buf, result, count));
}

static ssize_t coll_allgather(struct fid_ep *fid, const void *buf, size_t count,
			      void *desc, void *result, void *result_desc,
			      fi_addr_t group, enum fi_datatype type,
			      uint64_t flags, void *context)
{
	return start(fid, group, 0, flags,
		     CALL(FI_ALLGATHER, type, FI_NOOP, buf, result, count));
}

static ssize_t coll_reduce(struct fid_ep *fid, const void *buf, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t group, fi_addr_t root,
			   enum fi_datatype type, enum fi_op op, uint64_t flags,
			   void *context)
{
	return start(fid, group, root, flags,
		     CALL(FI_REDUCE, type, op, buf, result, count));
}

static ssize_t coll_scatter(struct fid_ep *fid, const void *buf, size_t count,
			    void *desc, void *result, void *result_desc,
			    fi_addr_t group, fi_addr_t root,
			    enum fi_datatype type, uint64_t flags,
			    void *context)
{
	return start(fid, group, root, flags,
		     CALL(FI_SCATTER, type, FI_NOOP, buf, result, count));
}

static ssize_t coll_gather(struct fid_ep *fid, const void *buf, size_t count,
			   void *desc, void *result, void *result_desc,
			   fi_addr_t group, fi_addr_t root,
			   enum fi_datatype type, uint64_t flags, void *context)
{
	return start(fid, group, root, flags,
		     CALL(FI_GATHER, type, FI_NOOP, buf, result, count));
}

/* libfabric has no call that leads to "msg". */
struct fi_ops_collective rs_fi_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = coll_barrier,
	.barrier2 = coll_barrier2,
	.broadcast = coll_broadcast,
	.allreduce = coll_allreduce,
	.allgather = coll_allgather,
	.reduce = coll_reduce,
	.scatter = coll_scatter,
	.gather = coll_gather,
	RS_UNSUPPORTED(fi_ops_collective, alltoall),
	RS_UNSUPPORTED(fi_ops_collective, reduce_scatter),
	RS_UNSUPPORTED(fi_ops_collective, msg),
};
