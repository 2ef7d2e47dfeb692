/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "progress/rig.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "fi/ep.h"

/* Time for a second completion to show, which the bed would refuse. */
#define AFTERMATH_MSEC 20

struct bed_node *rig_open_at(const char *port, enum fi_progress progress)
{
	struct fi_info *hints = bed_rma_hints();

	hints->domain_attr->data_progress = progress;
	return bed_open(.hints = hints, .port = port, .wait_obj = FI_WAIT_FD);
}

struct bed_node *rig_open(void)
{
	return rig_open_at(NULL, FI_PROGRESS_MANUAL);
}

const char *rig_port(const struct bed_node *node)
{
	const struct sockaddr_in *name = (const void *)&node->name;
	char *port = bed_zeros(sizeof("65535"));

	snprintf(port, sizeof("65535"), "%hu", ntohs(name->sin_port));
	return port;
}

struct bed_op *rig_recv_from(struct bed_node *node, struct bed_node *from,
			     size_t len, uint64_t tag)
{
	struct bed_op *op = bed_op();

	op->buf = bed_zeros(len);
	BED_POST(fi_trecv(node->ep, op->buf, len, NULL, bed_addr(node, from),
			  tag, 0, op));
	return op;
}

void rig_await_first_byte(const struct bed_op *op)
{
	const volatile char *first = op->buf;

	BED_UNTIL(*first);
}

struct fi_rma_iov *rig_split(struct fi_rma_iov whole, size_t count)
{
	struct fi_rma_iov *chunks = bed_zeros(count * sizeof(*chunks));
	size_t len = whole.len / count;

	for (size_t i = 0; i < count; i++)
		chunks[i] = (struct fi_rma_iov){ whole.addr + i * len, len,
						 whole.key };
	return chunks;
}

const struct fi_rdmastor_ep_ops *rig_ep_ops(struct bed_node *node)
{
	void *ops;

	BED_MUST(
		fi_open_ops(&node->ep->fid, FI_RDMASTOR_EP_OPS, 0, &ops, NULL));
	return ops;
}

struct fi_rdmastor_room rig_room(struct bed_node *node, struct bed_node *peer)
{
	struct fi_rdmastor_room room = { .size = sizeof(room) };

	BED_MUST(rig_ep_ops(node)->peer_room(node->ep, bed_addr(node, peer),
					     &room));
	return room;
}

struct rs_worker *rig_worker(const struct bed_node *node)
{
	return &((struct rs_fi_ep *)node->ep)->proto->worker;
}

void rig_freeze(const struct bed_node *node)
{
	rs_lock(&rig_worker(node)->lock);
}

void rig_thaw(const struct bed_node *node)
{
	rs_unlock(&rig_worker(node)->lock);
}

static void check_blame(struct bed_node *node, const struct bed_node *peer,
			const struct fi_cq_err_entry *entry)
{
	char name[64], text[256];

	snprintf(name, sizeof(name), "%s:%s", world_addr(), rig_port(peer));
	cr_assert_neq(entry->err, 0, "an operation has succeeded");
	cr_assert(entry->err_data, "\"%s\" names nobody",
		  fi_strerror(entry->err));
	cr_assert_str_eq(entry->err_data, name);
	cr_assert(strstr(fi_cq_strerror(node->cq, entry->prov_errno,
					entry->err_data, text, sizeof(text)),
			 name));
}

/* The provider lends err_data until the next error, and a poll reads one. */
void rig_expect_blame(struct bed_node *node, const struct bed_node *peer,
		      struct bed_op *const *ops, size_t count)
{
	bool *checked = bed_zeros(count * sizeof(*checked));
	uint64_t limit = world_msec() + WORLD_PATIENCE_MSEC;

	for (size_t i = 0; i < count; i++)
		cr_assert_not(ops[i]->done, "operation %zu ended early: %s", i,
			      fi_strerror(ops[i]->entry.err));
	for (size_t left = count; left;) {
		cr_assert_lt(world_msec(), limit,
			     "%zu of %zu operations never end", left, count);
		bed_poll();
		for (size_t i = 0; i < count; i++) {
			if (checked[i] || !ops[i]->done)
				continue;
			check_blame(node, peer, &ops[i]->entry);
			checked[i] = true;
			left--;
		}
	}
	bed_poll_for(AFTERMATH_MSEC);
}
