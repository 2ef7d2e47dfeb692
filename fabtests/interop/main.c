/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-interop: a raw endpoint and the verbs provider's, a process each. */
#include "common/fabric.h"

#define RAW FT_SERVER
#define TIMEOUT_MS 60000

/* An InfiniBand CM message pads its private data, but never beyond this. */
#define PADDED_SIZE 256

/* No byte is like another, so a wrong byte order shows. */
#define CQ_DATA UINT64_C(0xc1d2e3f4)
#define LARGEST FT_MIB
#define BURST 64
#define BURST_SIZE ((size_t)16)

/* Each is the size of its private data, and its seed. A REQ holds no more. */
enum cm_message {
	NO_DATA = 0,
	REQ = 55,
	REJ = 7,
	REP = 32
};

enum kind {
	SEND,
	SEND_WITH_DATA,
	WRITE,
	WRITE_WITH_DATA,
	READ,
	KINDS
};

static const size_t sizes[] = { 0, 1, 64, 4097, 70001, LARGEST };

#define TRANSFERS (KINDS * FT_ARRAY_SIZE(sizes))

static const char *address;
static struct ft_endpoint endpoint;
static struct fid_ep *ep;
static struct fid_mr *mr;
static void *desc;

/* One MR covers it all. */
static struct {
	char out[LARGEST];
	char in[LARGEST + FT_GUARD_SIZE];
	char target[LARGEST + FT_GUARD_SIZE]; /* of the peer's RMA */
} * memory;

/*
 * The verbs provider puts a length byte before its private data and expects one
 * from its peer, so the raw endpoint adds and strips that byte.
 */
static size_t make_private_data(uint8_t *bytes, enum cm_message message)
{
	size_t prefix = ft_plays(RAW);

	bytes[0] = (uint8_t)message;
	ft_fill(bytes + prefix, message, message);
	return prefix + message;
}

static void expect_private_data(const uint8_t *bytes, size_t size,
				enum cm_message message)
{
	if (ft_plays(RAW) && size && bytes[0] < size)
		size = *bytes++;
	ft_expect(size == message, "%zu bytes of private data came, not %u",
		  size, message);
	ft_verify(bytes, size, message, "private data");
}

/* Returns a request's info. */
static struct fi_info *await_event(uint32_t expected, enum cm_message message)
{
	size_t room = sizeof(struct fi_eq_cm_entry) + PADDED_SIZE;
	struct fi_eq_cm_entry *entry = alloca(room);
	uint32_t event;
	ssize_t size = fi_eq_sread(endpoint.eq, &event, entry, room, TIMEOUT_MS,
				   0);

	ft_expect(size >= 0 && event == expected, "no %s: %s",
		  fi_tostr(&expected, FI_TYPE_EQ_EVENT),
		  size < 0 ? fi_strerror((int)-size) : "another event");
	if (message)
		expect_private_data(entry->data, (size_t)size - sizeof(*entry),
				    message);
	return entry->info;
}

/* The first request is rejected, and the second accepted. */
static void connect_passively(void)
{
	struct ft_name name = ft_getname(&endpoint);
	struct fi_info *request;
	uint8_t data[REQ + 1];

	ft_oob_exchange(&name, sizeof(name), 0);
	request = await_event(FI_CONNREQ, REQ);
	FT_CHECK(fi_reject(endpoint.pep, request->handle, data,
			   make_private_data(data, REJ)));
	fi_freeinfo(request);

	request = await_event(FI_CONNREQ, REQ);
	ep = ft_accept(&endpoint, request, data, make_private_data(data, REP));
	await_event(FI_CONNECTED, NO_DATA);
	fi_freeinfo(request);
	/* The connection must outlive its listener. */
	FT_CLOSE(endpoint.pep);
	endpoint.pep = NULL;
}

static void connect_actively(void)
{
	struct fi_eq_err_entry error = { 0 };
	struct ft_name listener = { 0 };
	struct fi_eq_cm_entry entry;
	uint8_t data[REQ + 1];
	size_t size = make_private_data(data, REQ);
	uint32_t event;

	ft_oob_exchange(&listener, sizeof(listener), 0);
	ep = ft_connect(&endpoint, &listener, data, size);
	if (fi_eq_sread(endpoint.eq, &event, &entry, sizeof(entry), TIMEOUT_MS,
			0) != -FI_EAVAIL ||
	    fi_eq_readerr(endpoint.eq, &error, 0) < 0 ||
	    error.err != FI_ECONNREFUSED)
		ft_fail("the rejection did not come");
	expect_private_data(error.err_data, error.err_data_size, REJ);
	FT_CLOSE(ep);

	ep = ft_connect(&endpoint, &listener, data, size);
	await_event(FI_CONNECTED, REP);
}

/* Waits for the next completion, which must have @flags. */
static struct fi_cq_data_entry complete(uint64_t flags)
{
	struct fi_cq_data_entry entry;
	ssize_t result = fi_cq_sread(endpoint.cq, &entry, 1, NULL, TIMEOUT_MS);

	ft_expect(result != -FI_EAGAIN,
		  "no completion with the flags %#" PRIx64, flags);
	if (result < 0)
		ft_poll_failed(endpoint.cq, result);
	ft_expect((entry.flags & (flags | FI_REMOTE_CQ_DATA)) == flags,
		  "a completion has the flags %#" PRIx64 ", not %#" PRIx64,
		  entry.flags, flags);
	return entry;
}

static void post_receive(void *buffer, size_t size)
{
	FT_CHECK(fi_recv(ep, buffer, size, desc, 0, buffer));
}

static void await_receive(uint64_t flags, const void *buffer, size_t size)
{
	struct fi_cq_data_entry entry = complete(flags);

	ft_expect(entry.op_context == buffer, "receives ended out of order");
	ft_expect(!(flags & FI_RECV) || entry.len == size,
		  "%zu bytes came, not %zu", entry.len, size);
	ft_expect(!(flags & FI_REMOTE_CQ_DATA) || entry.data == CQ_DATA,
		  "the CQ data is %#" PRIx64, entry.data);
}

static void expect_bytes(const char *bytes, size_t size, uint64_t seed)
{
	ft_verify(bytes, size, seed, "a transfer");
	ft_expect(ft_guard_intact(bytes + size),
		  "a transfer of %zu bytes went beyond its end", size);
}

/*
 * The target makes ready, the initiator transfers between two barriers, and
 * whoever got the bytes checks them.
 */
static void initiate(enum kind kind, size_t size, uint64_t seed,
		     struct fi_rma_iov peer)
{
	char *out = memory->out, *in = memory->in;

	ft_fill(out, size, seed);
	ft_guard_set(in + size);
	ft_oob_barrier();
	if (kind == SEND)
		FT_CHECK(fi_send(ep, out, size, desc, 0, NULL));
	else if (kind == SEND_WITH_DATA)
		FT_CHECK(fi_senddata(ep, out, size, desc, CQ_DATA, 0, NULL));
	else if (kind == WRITE)
		FT_CHECK(fi_write(ep, out, size, desc, 0, peer.addr, peer.key,
				  NULL));
	else if (kind == WRITE_WITH_DATA)
		FT_CHECK(fi_writedata(ep, out, size, desc, CQ_DATA, 0,
				      peer.addr, peer.key, NULL));
	else
		FT_CHECK(fi_read(ep, in, size, desc, 0, peer.addr, peer.key,
				 NULL));
	if (kind == READ) {
		complete(FI_READ);
		expect_bytes(in, size, seed);
	} else {
		complete(kind == SEND || kind == SEND_WITH_DATA ? FI_SEND :
								  FI_WRITE);
	}
	ft_oob_barrier();
}

static void be_target(enum kind kind, size_t size, uint64_t seed)
{
	bool is_message = kind == SEND || kind == SEND_WITH_DATA;
	bool has_data = kind == SEND_WITH_DATA || kind == WRITE_WITH_DATA;
	char *place = is_message ? memory->in : memory->target;

	if (kind == READ)
		ft_fill(place, size, seed);
	ft_guard_set(place + size);
	if (is_message || has_data)
		post_receive(memory->in, sizeof(memory->in));
	ft_oob_barrier();
	if (is_message || has_data)
		await_receive((is_message ? FI_RECV : FI_REMOTE_WRITE) |
				      (has_data ? FI_REMOTE_CQ_DATA : 0),
			      memory->in, size);
	ft_oob_barrier();
	expect_bytes(place, size, seed);
}

/* Every kind of transfer at every size, and then a burst. */
static void run_initiator(void)
{
	struct fi_rma_iov peer;

	post_receive(memory->in, sizeof(peer));
	ft_oob_barrier();
	await_receive(FI_RECV, memory->in, sizeof(peer));
	memcpy(&peer, memory->in, sizeof(peer));

	for (unsigned int n = 0; n < TRANSFERS; n++)
		initiate(n % KINDS, sizes[n / KINDS], n, peer);

	/* More than may be under way at once, so rdmastor queues some. */
	ft_oob_barrier();
	for (size_t i = 0; i < BURST; i++) {
		char *message = memory->out + i * BURST_SIZE;

		ft_fill(message, BURST_SIZE, i);
		FT_CHECK(fi_send(ep, message, BURST_SIZE, desc, 0, NULL));
	}
	for (size_t i = 0; i < BURST; i++)
		complete(FI_SEND);
}

static void run_target(void)
{
	struct fi_rma_iov own = { (uintptr_t)memory->target, LARGEST,
				  fi_mr_key(mr) };
	char *in = memory->in;

	memcpy(memory->out, &own, sizeof(own));
	ft_oob_barrier();
	FT_CHECK(fi_send(ep, memory->out, sizeof(own), desc, 0, NULL));
	complete(FI_SEND);

	for (unsigned int n = 0; n < TRANSFERS; n++)
		be_target(n % KINDS, sizes[n / KINDS], n);

	for (size_t i = 0; i < BURST; i++)
		post_receive(in + i * BURST_SIZE, BURST_SIZE);
	ft_oob_barrier();
	for (size_t i = 0; i < BURST; i++, in += BURST_SIZE) {
		await_receive(FI_RECV, in, BURST_SIZE);
		ft_verify(in, BURST_SIZE, i, "a message");
	}
}

static void open_endpoint(bool listens)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_DATA,
				      .wait_obj = FI_WAIT_UNSPEC };
	struct fi_info *info, *hints = FT_NONNULL(fi_allocinfo());

	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->ep_attr->protocol = FI_PROTO_RDMA_CM_IB_RC;
	hints->domain_attr->cq_data_size = sizeof(uint32_t);
	hints->domain_attr->mr_mode = FT_REMOTE_MR_MODES | FI_MR_LOCAL;
	hints->fabric_attr->prov_name = strdup(ft_provider);
	if (fi_getinfo(FT_API_VERSION, address, NULL, listens ? FI_SOURCE : 0,
		       hints, &info))
		ft_fail("no endpoint at %s; FI_PROVIDER must not hide it",
			address);
	fi_freeinfo(hints);
	endpoint = ft_open(info, NULL, &cq_attr);
	memory = ft_alloc(1, sizeof(*memory));
	mr = ft_mr_reg(&endpoint, memory, sizeof(*memory),
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ |
			       FI_REMOTE_WRITE);
	desc = info->domain_attr->mr_mode & FI_MR_LOCAL ? fi_mr_desc(mr) : NULL;
}

static void run_connection(bool listens)
{
	open_endpoint(listens);
	if (listens)
		connect_passively();
	else
		connect_actively();
	if (ft_plays(RAW))
		run_initiator();
	run_target();
	if (!ft_plays(RAW))
		run_initiator();

	ft_oob_barrier();
	if (!listens)
		FT_CHECK(fi_shutdown(ep, 0));
	await_event(FI_SHUTDOWN, NO_DATA);
	/* The verbs provider answers a disconnection only when told to. */
	if (listens && !ft_plays(RAW))
		FT_CHECK(fi_shutdown(ep, 0));
	FT_CLOSE(ep);
	FT_CLOSE(mr);
	ft_close(&endpoint);
	free(memory);

	ft_oob_barrier();
	if (listens)
		printf("%s listens: all verified\n", ft_provider);
}

static void blame_provider(const char *message)
{
	ft_warn("%s: %s", ft_provider, message);
}

static void run_process(void)
{
	setlinebuf(stdout);
	ft_provider = ft_plays(RAW) ? "rdmastor" : "verbs";
	ft_failure_hook = blame_provider;
	run_connection(ft_plays(RAW));
	run_connection(!ft_plays(RAW));
}

static const struct ft_command command = {
	"rdmastor-interop ADDRESS\n\n"
	"Connects a raw rdmastor endpoint to one of the verbs provider, both at this\n"
	"local address, and verifies private data, messages, CQ data, reads and writes\n"
	"in both directions. Each of the two takes a turn as the listener.",
	(const struct ft_option[]){ { 0 } },
	.max_arguments = 1,
};

int main(int argc, char **argv)
{
	address = *ft_parse_options(&command, argc, argv);
	if (!address)
		ft_usage_error("give one address");
	return !ft_run_pair(run_process);
}
