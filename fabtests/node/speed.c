/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The cases. The sender writes each message anew and the receiver checks all of
 * it, inside the timed loop: a buffer that never changes would stay in both
 * cores' caches, and flatter a transport that copies straight from it.
 */
#include "node/speed.h"
#include "node/words.h"

#define SAMPLE_NS 1000000
#define MIN_SAMPLES 5
#define NS_PER_MS 1000000

static const struct speed_case {
	const char *name, *summary;
	size_t size, window;
} case_table[] = {
	{ "8", "8 B, half a round trip", 8, 1 },
	{ "8x64", "8 B, 64 at a time", 8, 64 },
	{ "8k", "8 KiB, half a round trip", 8 * FT_KIB, 1 },
	{ "64k", "64 KiB, half a round trip", 64 * FT_KIB, 1 },
	{ "1m", "1 MiB, half a round trip", FT_MIB, 1 },
	{ "1mx16", "1 MiB, 16 at a time", FT_MIB, 16 },
};

struct ft_choices speed_cases = FT_CHOICES("case", case_table);
size_t speed_ms = 100;
static struct speed_case own_case;

static struct {
	struct link link;
	bool leads;
	size_t size, window;
	char *out, *in;
	uint64_t sent, received; /* a message's number is its first word */
} run;

void parse_own_case(const char *text)
{
	char *size = FT_NONNULL(strdup(text)), *window = strchr(size, 'x');

	own_case = (struct speed_case){ text, .window = 1 };
	if (window) {
		*window++ = '\0';
		own_case.window = ft_parse_number("WINDOW", window, 1,
						  MAX_WINDOW);
	}
	own_case.size = ft_parse_number("SIZE", size, sizeof(uint64_t),
					BUFFER_BYTES / 2 / own_case.window);
	if (own_case.size % sizeof(uint64_t))
		ft_usage_error("SIZE must be a multiple of 8, not '%s'", size);
	free(size);
}

static inline void *write_message(size_t slot)
{
	uint64_t *message = (void *)(run.out + slot * run.size);

	if (run.size == sizeof(*message))
		*message = ++run.sent;
	else
		fill_words(message, run.size / sizeof(*message), ++run.sent);
	return message;
}

static inline void read_message(const char *buffer, size_t slot)
{
	const uint64_t *message = (const void *)(buffer + slot * run.size);
	size_t count = run.size / sizeof(*message);

	run.received++;
	ft_expect(count == 1 ? *message == run.received :
			       words_match(message, count, run.received),
		  "message %" PRIu64 ", of %zu bytes, is wrong", run.received,
		  run.size);
}

static void round_trips(size_t count)
{
	while (count--) {
		if (run.leads)
			run.link.send(write_message(0), run.size);
		run.link.receive(run.in, run.size);
		read_message(run.in, 0);
		if (!run.leads)
			run.link.send(write_message(0), run.size);
	}
}

/*
 * The leader posts a window of receives, and asks for it by an
 * empty message.
 */
static void receive_windows(size_t count)
{
	while (count--) {
		for (size_t i = 0; i < run.window; i++)
			run.link.start_receive(run.in + i * run.size, run.size,
					       i);
		run.link.send(run.out, 0);
		run.link.wait(run.window);
		for (size_t i = 0; i < run.window; i++)
			read_message(run.in, i);
	}
}

static void send_windows(size_t count)
{
	while (count--) {
		run.link.receive(run.in, 0);
		for (size_t i = 0; i < run.window; i++)
			run.link.start_send(write_message(i), run.size, i);
		run.link.wait(run.window);
	}
}

static void copies(size_t count)
{
	while (count--) {
		for (size_t i = 0; i < run.window; i++) {
			memcpy(run.in + i * run.size, run.out + i * run.size,
			       run.size);
			/* Or the compiler would keep only the last copy. */
			__asm__ volatile("" ::: "memory");
		}
	}
}

static void writes_and_reads(size_t count)
{
	while (count--) {
		for (size_t i = 0; i < run.window; i++)
			write_message(i);
		__asm__ volatile("" ::: "memory");
		for (size_t i = 0; i < run.window; i++)
			read_message(run.out, i);
	}
}

/* Tells the other process, if any, how many turns to take; none ends a case. */
static void announce(size_t turns)
{
	if (run.link.send)
		run.link.send(&turns, sizeof(turns));
}

static void follow(void (*work)(size_t turns))
{
	size_t turns;

	do {
		run.link.receive(&turns, sizeof(turns));
		work(turns);
	} while (turns);
}

static uint64_t take_sample(void (*work)(size_t turns), size_t turns)
{
	uint64_t start;

	announce(turns);
	start = ft_now_ns();
	work(turns);
	return ft_now_ns() - start;
}

/* Returns the median time of a turn. The warm-up finds a sample's length. */
static double lead(void (*work)(size_t turns))
{
	size_t room = 4 * speed_ms + MIN_SAMPLES, count = 0, turns = 1;
	double *samples = ft_alloc(room, sizeof(*samples)), median;
	uint64_t end;

	/* This one may have to connect. */
	take_sample(work, turns);
	end = ft_now_ns() + MIN(speed_ms, 100) * NS_PER_MS / 3;
	while (ft_now_ns() < end)
		if (take_sample(work, turns) < SAMPLE_NS)
			turns *= 2;
	end = ft_now_ns() + speed_ms * NS_PER_MS;
	while (count < MIN_SAMPLES || (count < room && ft_now_ns() < end))
		samples[count++] = (double)take_sample(work, turns);
	announce(0);
	median = ft_median(samples, count);
	free(samples);
	return median / (double)turns;
}

static void report(const char *who, const struct speed_case *test, double ns)
{
	printf("{\"provider\": \"%s\", \"case\": \"%s\", \"ns\": %.1f}\n", who,
	       test->name, ns);
	fflush(stdout);
}

/* Makes ready for the case after @last, or for the first. NULL is the end. */
static const struct speed_case *next_case(const struct speed_case *last)
{
	size_t row = last && !own_case.name ? (size_t)(last - case_table) + 1 :
					      0;
	const struct speed_case *next = last ? NULL : &own_case;

	if (!own_case.name) {
		while (row < speed_cases.count &&
		       !ft_is_chosen(&speed_cases, row))
			row++;
		next = row < speed_cases.count ? &case_table[row] : NULL;
	}
	if (next) {
		run.size = next->size;
		run.window = next->window;
	}
	return next;
}

static void use_buffers(char *buffers)
{
	/* Untouched memory is all one page of zeros, which flatters a cache. */
	memset(buffers, 1, BUFFER_BYTES);
	run.out = buffers;
	run.in = buffers + BUFFER_BYTES / 2;
}

void time_link(const struct link *link, bool leads, char *buffers,
	       const char *who)
{
	const struct speed_case *test = NULL;

	use_buffers(buffers);
	run.link = *link;
	run.leads = leads;
	while ((test = next_case(test))) {
		if (!leads)
			follow(run.window > 1 ? send_windows : round_trips);
		else if (run.window > 1)
			report(who, test,
			       lead(receive_windows) / (double)run.window);
		else
			report(who, test, lead(round_trips) / 2);
	}
}

void time_alone(char *buffers)
{
	const struct speed_case *test = NULL;

	memset(&run, 0, sizeof(run));
	use_buffers(buffers);
	while ((test = next_case(test))) {
		report("memcpy", test, lead(copies) / (double)run.window);
		report("payload", test,
		       lead(writes_and_reads) / (double)run.window);
	}
}
