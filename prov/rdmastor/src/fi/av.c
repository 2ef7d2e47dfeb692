/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Address vectors. Both types are a table of names. Inserting connects to
 * nothing: an endpoint looks a name up when it first uses the address.
 */
#include <stdio.h>

#include "fi/objects.h"

#define FIRST_SIZE 16

static struct rs_fi_av *av_of(struct fid_av *fid)
{
	return rs_container_of(fid, struct rs_fi_av, fid);
}

static bool holds(const struct rs_fi_av *av, fi_addr_t addr)
{
	return addr < av->size && av->names[addr].sa.sa_family;
}

/* Returns the longer array with its new entries zeroed, or NULL. */
static void *extend(void *array, size_t size, size_t count, size_t new_count)
{
	char *longer = reallocarray(array, new_count, size);

	if (longer)
		memset(longer + count * size, 0, (new_count - count) * size);
	return longer;
}

/* Also gives the size of the table, if there is such an address. */
static size_t look_up(struct rs_fi_av *av, fi_addr_t addr, union rs_addr *name)
{
	size_t size = 0;

	pthread_mutex_lock(&av->lock);
	if (holds(av, addr)) {
		*name = av->names[addr];
		size = av->size;
	}
	pthread_mutex_unlock(&av->lock);
	return size;
}

int rs_fi_av_attach_peer(struct rs_fi_ep *ep, fi_addr_t addr)
{
	union rs_addr name;
	size_t size = look_up(ep->av, addr, &name);

	if (!size) {
		rs_warn("address %#zx is not in the address vector\n",
			(size_t)addr);
		return -FI_EINVAL;
	}
	if (addr >= ep->peer_slots) {
		struct rs_peer **peers = extend(ep->peers,
						sizeof(struct rs_peer *),
						ep->peer_slots, size);

		if (!peers)
			return -FI_ENOMEM;
		ep->peers = peers;
		ep->peer_slots = size;
	}
	ep->peers[addr] = rs_peer_lookup(&ep->core.engine, &name);
	return ep->peers[addr] ? 0 : -FI_ENOMEM;
}

void rs_fi_av_remember_peer(struct rs_engine *engine, struct rs_peer *peer)
{
	struct rs_fi_ep *ep = rs_container_of(engine, struct rs_fi_ep,
					      core.engine);
	struct rs_fi_av *av = ep->av;
	fi_addr_t addr = 0;
	bool found = false;

	pthread_mutex_lock(&av->lock);
	for (; addr < av->size && !found; addr += !found)
		found = holds(av, addr) &&
			!rs_addr_compare(&av->names[addr], &peer->name);
	pthread_mutex_unlock(&av->lock);
	if (found && (addr >= ep->peer_slots || !ep->peers[addr]))
		rs_fi_av_attach_peer(ep, addr);
}

void rs_fi_av_forget_peer(struct rs_fi_ep *ep, fi_addr_t addr)
{
	if (addr < ep->peer_slots && ep->peers[addr]) {
		rs_peer_put(&ep->core.engine, ep->peers[addr]);
		ep->peers[addr] = NULL;
	}
}

/* Takes the lowest free slot, as FI_AV_TABLE demands. */
static int insert_one(struct rs_fi_av *av, const void *from, size_t len,
		      fi_addr_t *addr)
{
	union rs_addr name;

	if (rs_addr_set(&name, from, len) ||
	    name.sa.sa_family != av->domain->addr.sa.sa_family ||
	    rs_addr_is_any(&name) || !rs_addr_port(&name)) {
		rs_warn("cannot insert an address: it needs a host, a port, and the family of the domain's own\n");
		return -FI_EINVAL;
	}
	while (holds(av, av->first_free))
		av->first_free++;
	if (av->first_free == av->size) {
		size_t size = rs_max(FIRST_SIZE, 2 * av->size);
		union rs_addr *names = extend(av->names, sizeof(name), av->size,
					      size);

		if (!names)
			return -FI_ENOMEM;
		av->names = names;
		av->size = size;
	}
	av->names[av->first_free] = name;
	*addr = av->first_free;
	return 0;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count,
		     fi_addr_t *addrs, uint64_t flags, void *context)
{
	struct rs_fi_av *av = av_of(fid);
	size_t stride = rs_addr_size(av->domain->addr.sa.sa_family);
	int *errors = flags & FI_SYNC_ERR ? context : NULL;
	int inserted = 0;

	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	if ((count && !names) || (flags & FI_SYNC_ERR && !context))
		return -FI_EINVAL;

	rs_fi_lock(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t addr = FI_ADDR_NOTAVAIL;
		int err;

		pthread_mutex_lock(&av->lock);
		err = insert_one(av, (const char *)names + i * stride, stride,
				 &addr);
		pthread_mutex_unlock(&av->lock);

		inserted += !err;
		if (addrs)
			addrs[i] = addr;
		if (errors)
			errors[i] = -err;
	}
	rs_fi_unlock(av->domain);
	return inserted;
}

static int av_insertsvc(struct fid_av *fid, const char *node,
			const char *service, fi_addr_t *addr, uint64_t flags,
			void *context)
{
	union rs_addr name;

	if (!node || !service)
		return -FI_EINVAL;
	/* A name with no family fails below, in the way the caller chose. */
	if (rs_addr_resolve(&name, node, service,
			    av_of(fid)->domain->addr.sa.sa_family, false))
		memset(&name, 0, sizeof(name));
	return av_insert(fid, &name, 1, addr, flags, context);
}

/* The domain's lock keeps the slot from being reused before all forget it. */
static int remove_one(struct rs_fi_av *av, fi_addr_t addr)
{
	struct rs_fi_ep *ep;
	bool known;

	pthread_mutex_lock(&av->lock);
	known = holds(av, addr);
	if (known) {
		av->names[addr].sa.sa_family = AF_UNSPEC;
		av->first_free = rs_min(av->first_free, addr);
	}
	pthread_mutex_unlock(&av->lock);

	rs_list_for_each(ep, &av->eps, struct rs_fi_ep, on_av) {
		rs_lock_inner(&ep->core.engine.lock);
		rs_fi_av_forget_peer(ep, addr);
		rs_unlock_inner(&ep->core.engine.lock);
	}
	return known ? 0 : -FI_EINVAL;
}

static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count,
		     uint64_t flags)
{
	struct rs_fi_av *av = av_of(fid);
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	if (count && !addrs)
		return -FI_EINVAL;

	rs_fi_lock(av->domain);
	for (size_t i = 0; i < count; i++)
		if (remove_one(av, addrs[i]))
			err = -FI_EINVAL;
	rs_fi_unlock(av->domain);
	return err;
}

int rs_fi_copy_name(const union rs_addr *name, void *to, size_t *len)
{
	size_t size = rs_addr_size(name->sa.sa_family), room;

	if (!len || (*len && !to))
		return -FI_EINVAL;
	room = *len;
	*len = size;
	if (room)
		memcpy(to, name, rs_min(room, size));
	return room < size ? -FI_ETOOSMALL : 0;
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *name,
		     size_t *len)
{
	union rs_addr found;
	int err;

	if (!look_up(av_of(fid), addr, &found))
		return -FI_EINVAL;
	err = rs_fi_copy_name(&found, name, len);
	/* Unlike fi_getname(), this call truncates without an error. */
	return err == -FI_ETOOSMALL ? 0 : err;
}

static const char *av_straddr(struct fid_av *fid, const void *from, char *buf,
			      size_t *len)
{
	union rs_addr name;
	int needed;

	if (rs_addr_set(&name, from, SIZE_MAX))
		return NULL;
	needed = snprintf(buf, *len, "fi_sockaddr_in%s://%s",
			  name.sa.sa_family == AF_INET6 ? "6" : "",
			  rs_addr_format(&name).text);
	*len = (size_t)needed + 1;
	return buf;
}

static int av_close(struct fid *fid)
{
	struct rs_fi_av *av = rs_container_of(fid, struct rs_fi_av, fid.fid);
	bool busy;

	rs_fi_lock(av->domain);
	busy = !rs_list_empty(&av->eps);
	rs_fi_unlock(av->domain);
	if (busy)
		return -FI_EBUSY;
	rs_fi_domain_unuse(av->domain);
	free(av->names);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = RS_CLOSE_ONLY(av_close);

static struct fi_ops_av av_ops = {
	.size = offsetof(struct fi_ops_av, av_set),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
	RS_UNSUPPORTED(fi_ops_av, insertsym),
};

int rs_fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		  struct fid_av **fid, void *context)
{
	struct rs_fi_av *av;

	if (!attr || attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	if (attr->name || attr->rx_ctx_bits || attr->flags & ~FI_SYMMETRIC) {
		rs_warn("address vectors cannot be named, asynchronous or scalable\n");
		return -FI_ENOSYS;
	}
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	rs_list_init(&av->eps);
	av->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	av->domain = rs_fi_domain_use(domain);
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &av_fid_ops };
	av->fid.ops = &av_ops;
	*fid = &av->fid;
	return 0;
}
