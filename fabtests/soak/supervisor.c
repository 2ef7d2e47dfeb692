/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A run is a number of rounds. In each, traffic flows while members are killed
 * and replaced, one at a time. Then it pauses, and the steady ones are
 * measured.
 */
#include "soak/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/program.h"
#include "soak/member.h"
#include "soak/watchdog.h"

#define MIN_SAMPLES 8
#define MAX_SAMPLES 32
#define SECONDS_PER_SAMPLE 10
#define MAX_LIFE_NS (4 * FT_NS_PER_S)
/*
 * One in so many is killed while it makes its first connections. Those who have
 * never reached it then try for their whole connect time-out.
 */
#define KILLS_PER_INFANT 24
#define EVERYONE ((1U << MEMBERS) - 1)

struct run {
	struct board *board;
	uint64_t start, random;
	unsigned int kills;
	struct footprint samples[STEADY][MAX_SAMPLES];
};

typedef bool condition(const struct board *board, unsigned int index);

static bool is_up(const struct board *board, unsigned int index)
{
	return board->seats[index].is_up;
}

static bool is_gone(const struct board *board, unsigned int index)
{
	return !board->seats[index].pid;
}

static bool is_measured(const struct board *board, unsigned int index)
{
	return !board->seats[index].owes_footprint;
}

static bool is_served(const struct board *board, unsigned int index)
{
	return board->seats[index].served_by == EVERYONE;
}

static bool is_let_go(const struct board *board, unsigned int index)
{
	for (unsigned int holder = 0; holder < MEMBERS; holder++)
		if (board->seats[holder].holds[index])
			return false;
	return true;
}

static void await(struct board *board, condition *holds, unsigned int index,
		  const char *what)
{
	uint64_t since = ft_now_ns();

	while (!holds(board, index))
		watchdog_nap(board, since, what);
}

static void await_all(struct board *board, condition *holds, const char *what)
{
	for (unsigned int index = 0; index < MEMBERS; index++)
		await(board, holds, index, what);
}

static void start(struct board *board, unsigned int index)
{
	pid_t pid;

	fflush(stdout);
	pid = fork();
	if (pid < 0)
		ft_fail("fork: %s", strerror(errno));
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		member_run(board, index);
		exit(0);
	}
	board->seats[index].pid = pid;
}

static void kill_member(struct run *run, unsigned int index)
{
	struct board *board = run->board;
	struct seat *seat = &board->seats[index];
	int status;

	seat->is_up = false;
	kill(seat->pid, SIGKILL);
	if (waitpid(seat->pid, &status, 0) < 0 || !WIFSIGNALED(status) ||
	    WTERMSIG(status) != SIGKILL)
		ft_fail("member %u ended before it was killed", index);
	run->kills++;
	seat->pid = 0;
	seat->served_by = 0;
	memset(seat->activities, 0, sizeof(seat->activities));
	for (unsigned int peer = 0; peer < MEMBERS; peer++)
		seat->holds[peer] = 0;
	await(board, is_let_go, index, "the operations on a dead peer to end");
}

/* Half of the successors have the same address. */
static void replace(struct run *run, unsigned int index)
{
	struct board *board = run->board;
	struct seat *seat = &board->seats[index];
	size_t first = board->options.first_port;

	kill_member(run, index);
	for (unsigned int peer = 0; peer < MEMBERS; peer++)
		board->seats[peer].served_by &= ~(1U << index);
	seat->generation++;
	if (draw(&run->random, 2))
		seat->port = first + (seat->port - first + MEMBERS) % PORTS;
	start(board, index);
	await(board, is_up, index, "a member to start");
}

static void run_traffic(struct run *run, uint64_t end)
{
	struct board *board = run->board;

	board->is_paused = false;
	do {
		size_t victim = STEADY + draw(&run->random, MEMBERS - STEADY);
		uint64_t death = ft_now_ns() + draw(&run->random, MAX_LIFE_NS);

		await_all(board, is_served, "all to reach each other");
		do
			watchdog_nap(board, 0, NULL);
		while (ft_now_ns() < MIN(death, end));
		replace(run, (unsigned int)victim);
		if (run->kills % KILLS_PER_INFANT == KILLS_PER_INFANT - 1) {
			usleep((useconds_t)draw(&run->random, NAP_USEC));
			replace(run, (unsigned int)victim);
		}
	} while (ft_now_ns() < end);
	/* So that each sample has the same connections. */
	await_all(board, is_served, "all to reach each other");
	board->is_paused = true;
	/* Twice, since a client's hold may be passed on to its server. */
	for (int pass = 0; pass < 2; pass++)
		await_all(board, is_let_go, "the traffic to pause");
}

static void take_samples(struct run *run, size_t round)
{
	struct board *board = run->board;

	for (unsigned int index = 0; index < STEADY; index++)
		board->seats[index].owes_footprint = true;
	await_all(board, is_measured, "a member to measure itself");
	for (unsigned int index = 0; index < STEADY; index++) {
		run->samples[index][round] = board->seats[index].footprint;
		printf("%7" PRIu64 "  %9" PRIu64 "  %5u  %6u",
		       (ft_now_ns() - run->start) / FT_NS_PER_S,
		       board->transfers, run->kills, index);
		footprint_print(&run->samples[index][round]);
		putchar('\n');
	}
	fflush(stdout);
}

static struct board *make_board(const struct soak_options *options)
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (board == MAP_FAILED)
		ft_fail("mmap: %s", strerror(errno));
	board->options = *options;
	board->is_paused = true;
	for (unsigned int index = 0; index < MEMBERS; index++)
		board->seats[index].port = options->first_port + index;
	return board;
}

void supervise(const struct soak_options *options)
{
	size_t rounds =
		MIN(MAX(options->seconds / SECONDS_PER_SAMPLE, MIN_SAMPLES),
		    MAX_SAMPLES);
	uint64_t round_ns = options->seconds * FT_NS_PER_S / rounds;
	struct board *board = make_board(options);
	struct run run = { .board = board,
			   .random = ft_scramble(~options->seed) };
	bool is_flat = true;

	printf("Soaking for %zu s, with --seed %" PRIu64 ".\n",
	       options->seconds, options->seed);
	for (unsigned int index = 0; index < MEMBERS; index++)
		start(board, index);
	await_all(board, is_up, "a member to start");
	printf("seconds  transfers  kills  member");
	footprint_print_titles();
	putchar('\n');

	run.start = ft_now_ns();
	for (size_t round = 0; round < rounds; round++) {
		run_traffic(&run, run.start + (round + 1) * round_ns);
		take_samples(&run, round);
	}
	board->is_over = true;
	await_all(board, is_gone, "a member to close its endpoint");

	for (unsigned int index = 0; index < STEADY; index++)
		is_flat &= footprint_is_flat(index, run.samples[index], rounds);
	printf("%" PRIu64 " transfers and %" PRIu64 " MiB verified, %" PRIu64
	       " buffers remapped; %u kills broke %" PRIu64 " exchanges.\n",
	       board->transfers, board->bytes / FT_MIB, board->remaps,
	       run.kills, board->broken);
	if (!is_flat)
		ft_fail("a member's footprint grows, with --seed %" PRIu64,
			options->seed);
	puts("The soak has passed.");
}
