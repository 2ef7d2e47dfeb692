/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bed/events.h"

#include <poll.h>

#include "base/os.h"

struct fid_eq *bed_eq(struct bed_node *node)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_UNSPEC };

	if (!node->eq)
		BED_MUST(fi_eq_open(node->fabric, &attr, &node->eq, NULL));
	return node->eq;
}

void bed_await_event(struct bed_node *node, uint32_t type, void *entry,
		     size_t size)
{
	uint32_t event;
	ssize_t len;

	BED_UNTIL((len = fi_eq_read(node->eq, &event, entry, size, 0)) !=
		  -FI_EAGAIN);
	cr_assert_gt(len, 0, "fi_eq_read: %s", fi_strerror((int)-len));
	cr_assert_eq(event, type);
}

/* The server's endpoint is replaced by one for the request. */
static struct fid_pep *request(struct bed_node *client, struct bed_node *server)
{
	size_t len = sizeof(server->name);
	struct fi_eq_cm_entry entry;
	struct fid_pep *pep;

	BED_MUST(fi_passive_ep(server->fabric, server->info, &pep, NULL));
	BED_MUST(fi_pep_bind(pep, &bed_eq(server)->fid, 0));
	BED_MUST(fi_listen(pep));
	BED_MUST(fi_getname(&pep->fid, &server->name, &len));
	BED_MUST(fi_connect(client->ep, &server->name, NULL, 0));
	bed_await_event(server, FI_CONNREQ, &entry, sizeof(entry));
	BED_MUST(fi_close(&server->ep->fid));
	BED_MUST(fi_endpoint(server->domain, entry.info, &server->ep, NULL));
	fi_freeinfo(entry.info);
	return pep;
}

void bed_link(struct bed_node *client, struct bed_node *server,
	      void (*bind)(struct bed_node *server))
{
	struct fi_eq_cm_entry entry;
	struct fid_pep *pep;

	bed_enable(client);
	pep = client->av ? NULL : request(client, server);
	if (bind)
		bind(server);
	bed_enable(server);
	if (!pep)
		return;
	BED_MUST(fi_accept(server->ep, NULL, 0));
	bed_await_event(client, FI_CONNECTED, &entry, sizeof(entry));
	bed_await_event(server, FI_CONNECTED, &entry, sizeof(entry));
	BED_MUST(fi_close(&pep->fid));
}

struct fid_cntr *bed_cntr(struct bed_node *node, uint64_t events,
			  enum fi_wait_obj wait_obj)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP,
				     .wait_obj = wait_obj,
				     .wait_set = node->wait_set };
	struct fid_cntr *cntr;

	/* A poll set tells its members apart by their contexts. */
	BED_MUST(fi_cntr_open(node->domain, &attr, &cntr, bed_op()));
	bed_keep(node, &cntr->fid);
	if (events)
		BED_MUST(fi_ep_bind(node->ep, &cntr->fid, events));
	return cntr;
}

void bed_await_count(struct fid_cntr *cntr, uint64_t successes, uint64_t errors)
{
	BED_UNTIL(fi_cntr_read(cntr) + fi_cntr_readerr(cntr) >=
		  successes + errors);
	cr_assert(fi_cntr_read(cntr) == successes &&
			  fi_cntr_readerr(cntr) == errors,
		  "counted %lu and %lu errors instead of %lu and %lu",
		  fi_cntr_read(cntr), fi_cntr_readerr(cntr), successes, errors);
}

bool bed_may_sleep(struct bed_node *node, struct fid *fid)
{
	int err = fi_trywait(node->fabric, &fid, 1);

	cr_assert(!err || err == -FI_EAGAIN, "fi_trywait: %s",
		  fi_strerror(-err));
	return !err;
}

bool bed_wakes(struct fid *fid, unsigned int msec)
{
	struct pollfd watched = { .events = POLLIN };

	BED_MUST(fi_control(fid, FI_GETWAIT, &watched.fd));
	/* poll() alone would not let the simulated fabric run. */
	rs_await_fd(watched.fd, rs_now() + msec * RS_MSEC);
	return poll(&watched, 1, 0) == 1;
}
