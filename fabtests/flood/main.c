/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-flood. A flow is a numbered series of messages in each direction.
 * Both processes derive a message's size and bytes from its number, and
 * receives do not name the number, so a message that is lost, doubled or out of
 * order shows at once. Each thread runs a flow of its own, and any thread may
 * read its completions.
 */
#include <stdatomic.h>

#include "common/fabric.h"

/* A tag is the flow's id above the message's number. */
#define NUMBER_BITS 32
#define NUMBER_MASK ((UINT64_C(1) << NUMBER_BITS) - 1)

/* This message has the largest size, which chance alone would miss. */
#define LARGEST_NUMBER 1

#define MAX_THREADS 1024
#define SENDER FT_SERVER
#define RECEIVER FT_CLIENT

/* A message that is under way. */
struct slot {
	struct fi_context2 context; /* first: a completion points here */
	struct fi_cq_tagged_entry completion;
	atomic_bool done;
	uint64_t seed, tag;
	size_t size;
	char *buffer;
};

/* Message n uses slot n modulo the window. */
struct direction {
	struct slot *slots;
	uint64_t seed;
	size_t total, posted, retired;
};

/* Of the messages that are small enough to be injected. */
enum inject {
	INJECT_HALF,
	INJECT_NONE,
	INJECT_ALL
};

static struct flow {
	uint64_t id;
	size_t max_size;
	enum inject inject;
	struct direction out, in;
	pthread_t thread;
} flows[MAX_THREADS];

static size_t messages = 2000, max_size = 128 * FT_KIB, window = 64;
static size_t thread_count, run_seed = 1, timeout = 30;
static bool untagged;

static struct ft_endpoint endpoint;
static fi_addr_t peer;

/* Mostly small, so that credits run out, and often next to a threshold. */
static size_t pick_size(uint64_t seed)
{
	uint64_t kind = ft_scramble(seed) % 16, pick = ft_scramble(~seed) >> 1;

	if (kind < 9)
		return pick % 300;
	if (kind < 12)
		return pick % (5 * FT_KIB);
	if (kind < 14)
		return ft_thresholds[pick / 3 % FT_THRESHOLDS] + pick % 3 - 1;
	return kind < 15 ? pick % (64 * FT_KIB) : pick;
}

static struct direction make_direction(uint64_t id, unsigned int sender,
				       size_t total, size_t size)
{
	struct slot *slots = ft_alloc(window, sizeof(*slots));
	uint64_t seed = ft_scramble(ft_scramble(run_seed) + 2 * id + sender);

	for (size_t i = 0; i < window; i++)
		slots[i].buffer = ft_alloc(1, size + FT_GUARD_SIZE);
	return (struct direction){ slots, seed, .total = total };
}

/* Unless it goes @both_ways, only SENDER sends. It lasts as long as we do. */
static struct flow *make_flow(uint64_t id, bool both_ways, size_t count,
			      size_t size, enum inject inject)
{
	unsigned int role = ft_oob.role;
	size_t sends = both_ways || role == SENDER ? count : 0;
	size_t receives = both_ways || role == RECEIVER ? count : 0;

	flows[id] = (struct flow){
		id, size, inject, make_direction(id, role, sends, size),
		.in = make_direction(id, !role, receives, size)
	};
	return &flows[id];
}

static bool post_send(const struct flow *flow, struct slot *slot)
{
	size_t size = slot->size;
	char *buffer = slot->buffer;
	struct fid_ep *ep = endpoint.ep;
	bool injects = size <= endpoint.info->tx_attr->inject_size &&
		       (flow->inject == INJECT_HALF ?
				ft_scramble(slot->seed) >> 63 :
				flow->inject == INJECT_ALL);

	ft_fill(buffer, size, slot->seed);
	if (!injects && untagged)
		return FT_POSTED(fi_send(ep, buffer, size, NULL, peer, slot));
	if (!injects)
		return FT_POSTED(fi_tsend(ep, buffer, size, NULL, peer,
					  slot->tag, slot));
	if (untagged)
		slot->done = FT_POSTED(fi_inject(ep, buffer, size, peer));
	else
		slot->done = FT_POSTED(
			fi_tinject(ep, buffer, size, peer, slot->tag));
	return slot->done;
}

/* The guard lies within the receive, so a length that is too long shows. */
static bool post_receive(const struct flow *flow, struct slot *slot)
{
	size_t room = slot->size + FT_GUARD_SIZE;

	ft_guard_set(slot->buffer + slot->size);
	if (untagged)
		return FT_POSTED(fi_recv(endpoint.ep, slot->buffer, room, NULL,
					 FI_ADDR_UNSPEC, slot));
	return FT_POSTED(fi_trecv(endpoint.ep, slot->buffer, room, NULL,
				  FI_ADDR_UNSPEC, flow->id << NUMBER_BITS,
				  NUMBER_MASK, slot));
}

/* Spoils the buffer, in case the provider still means to read it. */
static void retire_send(const struct slot *slot)
{
	ft_fill(slot->buffer, slot->size, ~slot->seed);
}

static void retire_receive(const struct slot *slot)
{
	ft_expect(untagged || slot->completion.tag == slot->tag,
		  "message %#" PRIx64 " came in place of %#" PRIx64,
		  slot->completion.tag, slot->tag);
	ft_expect(slot->completion.len == slot->size,
		  "message %#" PRIx64 " has %zu bytes, not %zu", slot->tag,
		  slot->completion.len, slot->size);
	ft_verify(slot->buffer, slot->size, slot->seed, "message %#" PRIx64,
		  slot->tag);
	ft_expect(ft_guard_intact(slot->buffer + slot->size),
		  "message %#" PRIx64 " overran its %zu bytes", slot->tag,
		  slot->size);
}

static void post_all(const struct flow *flow, struct direction *way,
		     bool (*post)(const struct flow *, struct slot *))
{
	for (; way->posted < MIN(way->total, way->retired + window);
	     way->posted++) {
		struct slot *slot = &way->slots[way->posted % window];

		slot->seed = way->seed + way->posted;
		slot->tag = flow->id << NUMBER_BITS | way->posted;
		slot->size = way->posted == LARGEST_NUMBER ?
				     flow->max_size :
				     pick_size(slot->seed) %
					     (flow->max_size + 1);
		if (!post(flow, slot))
			return;
	}
}

static void retire_all(struct direction *way,
		       void (*retire)(const struct slot *))
{
	for (; way->retired < way->posted; way->retired++) {
		struct slot *slot = &way->slots[way->retired % window];

		if (!atomic_exchange(&slot->done, false))
			return;
		retire(slot);
	}
}

static void post_both_ways(struct flow *flow)
{
	post_all(flow, &flow->in, post_receive);
	post_all(flow, &flow->out, post_send);
}

/* Hands completions to their flows, or yields if there is none. */
static void poll_cq(void)
{
	struct fi_cq_tagged_entry entries[FT_POLL_BATCH];
	size_t count = ft_poll(&endpoint, entries);

	for (size_t i = 0; i < count; i++) {
		struct slot *slot = entries[i].op_context;

		ft_expect(slot && !slot->done,
			  "a completion came for no operation");
		slot->completion = entries[i];
		slot->done = true;
	}
	if (!count)
		sched_yield();
}

/* Polls only when it must, so that a last inject is also the last call. */
static void *run_flow(void *argument)
{
	struct flow *flow = argument;
	struct direction *out = &flow->out, *in = &flow->in;
	uint64_t last_progress = ft_now_ns();

	while (out->retired < out->total || in->retired < in->total) {
		size_t before = out->retired + in->retired;

		post_both_ways(flow);
		retire_all(out, retire_send);
		retire_all(in, retire_receive);
		if (out->retired + in->retired != before) {
			last_progress = ft_now_ns();
			continue;
		}
		poll_cq();
		if (ft_now_ns() - last_progress > timeout * FT_NS_PER_S)
			ft_fail("process %u, flow %" PRIu64
				" is stuck: %zu of %zu sends done (%zu posted), %zu of %zu receives done (%zu posted)",
				ft_oob.role, flow->id, out->retired, out->total,
				out->posted, in->retired, in->total,
				in->posted);
	}
	return NULL;
}

/* Keeps the endpoint going for as long as the other process needs it. */
static void await_peer(void)
{
	ft_oob_signal();
	while (!ft_oob_signalled())
		poll_cq();
}

static void two_way(void)
{
	run_flow(make_flow(0, true, messages, max_size, INJECT_HALF));
	await_peer();
}

/* Only a completion promises anything here, so nothing is injected. */
static void exit_abruptly(enum ft_role leaver)
{
	run_flow(make_flow(0, false, messages, max_size, INJECT_NONE));
	if (ft_plays(leaver))
		_exit(0);
}

static void sender_exits(void)
{
	exit_abruptly(SENDER);
}

static void receiver_exits(void)
{
	exit_abruptly(RECEIVER);
}

static void inject_close(void)
{
	size_t size = MIN(max_size, endpoint.info->tx_attr->inject_size);

	run_flow(make_flow(0, false, messages, size, INJECT_ALL));
}

/*
 * The first message can complete only if the sleeping receiver has accepted the
 * connection. The flood behind it then runs out of credits before it wakes.
 */
static void idle_receiver(void)
{
	struct flow *flood = make_flow(1, false, messages, max_size,
				       INJECT_HALF);
	char byte;

	if (ft_plays(RECEIVER))
		ft_oob_receive(&byte, 1, 0);
	run_flow(make_flow(0, false, 1, 64, INJECT_NONE));
	post_both_ways(flood);
	if (ft_plays(SENDER))
		ft_oob_signal();
	run_flow(flood);
	await_peer();
}

static void threads(void)
{
	for (size_t i = 0; i < thread_count; i++) {
		make_flow(i, true, messages, max_size, INJECT_HALF);
		flows[i].thread = ft_start_thread(run_flow, &flows[i]);
	}
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(flows[i].thread, NULL);
	await_peer();
}

static const struct {
	const char *name, *summary;
	void (*run)(void);
} mode_table[] = {
	{ "two-way", "both send and receive at once", two_way },
	{ "sender-exits", "the sender exits straight after its completions",
	  sender_exits },
	{ "receiver-exits", "the receiver exits straight after its receives",
	  receiver_exits },
	{ "inject-close", "the sender injects, then closes at once",
	  inject_close },
	{ "idle-receiver",
	  "the receiver makes no calls while the sender starts",
	  idle_receiver },
	{ "threads", "two-way, by several threads on one endpoint", threads },
};

static struct ft_choices modes = FT_CHOICES("mode", mode_table);

static const struct ft_option options[] = {
	FT_FABRIC_OPTIONS,
	{ "-I", "COUNT", "messages from each sending thread (2000)",
	  .number = { &messages, 1, 1 << 30 } },
	{ "-S", "SIZE",
	  "the largest message, with an optional k, m or g (128k)",
	  .number = { &max_size, 0, FT_GIB } },
	{ "-W", "WINDOW", "sends, and receives, under way at once (64)",
	  .number = { &window, 1, 1 << 20 } },
	{ "--mode", "MODE", "one of those below (two-way)", .choices = &modes },
	{ "--threads", "COUNT",
	  "threads in each process, in the mode 'threads' (4)",
	  .number = { &thread_count, 1, MAX_THREADS } },
	{ "--untagged", NULL, "use fi_msg(3) in place of fi_tagged(3)",
	  .on = &untagged },
	{ "--seed", "NUMBER", "picks the sizes and the bytes (1)",
	  .number = { &run_seed, 0, SIZE_MAX } },
	{ "--timeout", "SECONDS", "fail after this long with no progress (30)",
	  .number = { &timeout, 1, 86400 } },
	{ 0 },
};

static const struct ft_command command = {
	"rdmastor-flood [OPTION...]\n\n"
	"Starts two processes that flood each other with messages of mixed sizes,\n"
	"and verifies their order and every byte.",
	options,
	.listed = &modes,
};

static void run_process(void)
{
	struct ft_name name;

	endpoint = ft_open_rdm(0, thread_count ? FI_THREAD_SAFE :
						 FI_THREAD_DOMAIN);
	name = ft_getname(&endpoint);
	ft_oob_exchange(&name, sizeof(name), 0);
	peer = ft_av_insert(&endpoint, &name);
	/* Starting together makes the two connects cross. */
	ft_oob_barrier();
	mode_table[modes.last].run();
	ft_close(&endpoint);
}

int main(int argc, char **argv)
{
	bool threaded;

	ft_parse_options(&command, argc, argv);
	threaded = mode_table[modes.last].run == threads;
	if (threaded && untagged)
		ft_usage_error(
			"threads need tags to tell their messages apart");
	if (!threaded && thread_count)
		ft_usage_error("--threads needs --mode threads");
	if (threaded && !thread_count)
		thread_count = 4;

	ft_expect(ft_run_pair(run_process), "%s failed with seed %zu",
		  mode_table[modes.last].name, run_seed);
	printf("%s: every flow of %zu messages arrived in order and intact\n",
	       mode_table[modes.last].name, messages);
	return 0;
}
