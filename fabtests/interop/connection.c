/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A request, a rejection and an acceptance, each with private data. The verbs
 * provider puts a length byte before its own and expects one from its peer, so
 * the raw side adds and strips that byte.
 */
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include "interop/side.h"

/* An InfiniBand CM message pads its private data, but never beyond this. */
#define PADDED_SIZE 256

/* Each is the size of its data, and its seed. A request holds no more. */
enum greeting {
	REQUEST = 55,
	REJECTION = 7,
	ACCEPTANCE = 32
};

struct private_data {
	uint8_t bytes[REQUEST + 1];
	size_t size;
};

static struct private_data make_data(const struct side *side,
				     enum greeting greeting)
{
	size_t prefix = side->is_raw;
	struct private_data data = { { (uint8_t)greeting }, prefix + greeting };

	ft_payload_fill(data.bytes + prefix, greeting, greeting);
	return data;
}

static void expect_data(const struct side *side, enum greeting greeting,
			const uint8_t *bytes, size_t size)
{
	if (side->is_raw && size && bytes[0] < size)
		size = *bytes++;
	if (size != greeting)
		ft_fail("%s: %zu bytes of private data came, not %u",
			side_provider(side), size, greeting);
	side_expect_payload(side, "private data", bytes, size, greeting);
}

/* With no @greeting the data is ignored. Returns a request's info. */
static struct fi_info *await_event(const struct side *side, uint32_t expected,
				   enum greeting greeting)
{
	struct fi_eq_cm_entry *entry;
	size_t room = sizeof(*entry) + PADDED_SIZE;
	struct fi_info *info;
	uint32_t event;
	ssize_t size;

	entry = ft_alloc(1, room);
	size = fi_eq_sread(side->eq, &event, entry, room, PATIENCE_MS, 0);
	if (size < 0 || event != expected)
		ft_fail("%s: no %s: %s", side_provider(side),
			fi_tostr(&expected, FI_TYPE_EQ_EVENT),
			size < 0 ? fi_strerror((int)-size) : "another event");
	if (greeting)
		expect_data(side, greeting, entry->data,
			    (size_t)size - sizeof(*entry));
	info = entry->info;
	free(entry);
	return info;
}

static void await_rejection(const struct side *side)
{
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_cm_entry entry;
	uint32_t event;

	if (fi_eq_sread(side->eq, &event, &entry, sizeof(entry), PATIENCE_MS,
			0) != -FI_EAVAIL ||
	    fi_eq_readerr(side->eq, &error, 0) < 0 ||
	    error.err != FI_ECONNREFUSED)
		ft_fail("%s: the rejection did not come", side_provider(side));
	expect_data(side, REJECTION, error.err_data, error.err_data_size);
}

static struct fid_pep *start_listening(const struct side *side)
{
	struct ft_name *name = &side->meeting->listener;
	size_t size = sizeof(name->bytes);
	struct fid_pep *pep;

	ft_check("fi_passive_ep",
		 fi_passive_ep(side->fabric, side->info, &pep, NULL));
	ft_check("fi_pep_bind", fi_pep_bind(pep, &side->eq->fid, 0));
	ft_check("fi_listen", fi_listen(pep));
	ft_check("fi_getname", fi_getname(&pep->fid, name->bytes, &size));
	return pep;
}

static void connect_passively(struct side *side)
{
	struct private_data no = make_data(side, REJECTION);
	struct private_data yes = make_data(side, ACCEPTANCE);
	struct fid_pep *pep = start_listening(side);
	struct fi_info *request;

	side_meet(side);
	request = await_event(side, FI_CONNREQ, REQUEST);
	ft_check("fi_reject",
		 fi_reject(pep, request->handle, no.bytes, no.size));
	fi_freeinfo(request);

	request = await_event(side, FI_CONNREQ, REQUEST);
	side_open_endpoint(side, request);
	ft_check("fi_accept", fi_accept(side->ep, yes.bytes, yes.size));
	await_event(side, FI_CONNECTED, 0);
	fi_freeinfo(request);
	ft_check("closing the listener", fi_close(&pep->fid));
}

static void send_request(struct side *side)
{
	struct private_data data = make_data(side, REQUEST);

	side_open_endpoint(side, side->info);
	ft_check("fi_connect", fi_connect(side->ep, side->info->dest_addr,
					  data.bytes, data.size));
}

static void connect_actively(struct side *side)
{
	side_meet(side);
	/* The verbs provider connects to this, whatever fi_connect() is given.
	 */
	memcpy(side->info->dest_addr, side->meeting->listener.bytes,
	       side->info->dest_addrlen);
	send_request(side);
	await_rejection(side);
	ft_check("closing the rejected endpoint", fi_close(&side->ep->fid));

	send_request(side);
	await_event(side, FI_CONNECTED, ACCEPTANCE);
}

void side_connect(struct side *side)
{
	if (side->listens)
		connect_passively(side);
	else
		connect_actively(side);
}

void side_disconnect(struct side *side)
{
	side_meet(side);
	if (!side->listens)
		ft_check("fi_shutdown", fi_shutdown(side->ep, 0));
	await_event(side, FI_SHUTDOWN, 0);
	/* The verbs provider answers a disconnection only when told to. */
	if (side->listens && !side->is_raw)
		ft_check("fi_shutdown", fi_shutdown(side->ep, 0));
}
