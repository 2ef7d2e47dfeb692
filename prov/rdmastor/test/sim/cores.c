/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The processors of the timed model. Each thread is a coroutine. It runs ahead
 * of the clock, and owes the time that it takes. Before it does anything that
 * another could see, it pays: it lets all run that is due before its own time.
 * The scheduler has no stack of its own, so tasks run on that of whichever
 * thread is waiting, and a switch is needed only when another thread is next.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sim/core.h"

#define STACK_SIZE (512 << 10)
/* Polls that are made after the last sign of life, before any is skipped. */
#define IDLE_POLLS 2
/* A loop still polls now and then, in case its polls watch the clock. */
#define FIRST_SKIP (20 * SIM_USEC)
#define LATER_SKIP RS_MSEC
/* A loop is back at its polls this long before its worker goes on. */
#define SPIN_LEAD 200

struct sim_core {
	struct sim_task task;
	ucontext_t context;
	void *stack;
	const char *name;
	/* NULL while it is spare. */
	void (*run)(void *arg);
	void *arg;
	uintptr_t id;
	/* NULL for an application's thread. */
	struct sim_process *worker_of;
	bool is_worker;
	double owed;
	const void *futex;
	TAILQ_ENTRY(sim_core) link;
};

uint64_t sim_blocks;

static struct cores {
	struct sim_core main;
	/* NULL while a task runs. */
	struct sim_core *running;
	struct sim_core *joiner;
	struct sim_table all;
	TAILQ_HEAD(, sim_core) spare, on_futex;
	uintptr_t last_id;
	size_t applications;
	bool spins_for_real;
	uint64_t trace_start;
} cores;

static void resume(struct sim_task *task)
{
	cores.running = sim_container(task, struct sim_core, task);
}

/* Returns once the running thread's task has had its turn. */
static void suspend(void)
{
	struct sim_core *self = cores.running;

	cores.running = NULL;
	while (!cores.running)
		sim_run_earliest();
	if (cores.running != self)
		swapcontext(&self->context, &cores.running->context);
	sim_blocks = 0;
	sim.caller = self->worker_of;
}

static void suspend_until(uint64_t due)
{
	if (sim_skip_to(due))
		return;
	sim_task_at(&cores.running->task, due);
	suspend();
}

void sim_spend(double nsec)
{
	if (cores.running)
		cores.running->owed += nsec;
}

static uint64_t whole_debt(void)
{
	cores.running->owed += (double)sim_blocks * sim.costs->block;
	sim_blocks = 0;
	return (uint64_t)cores.running->owed;
}

uint64_t sim_time(void)
{
	return sim.now + (cores.running ? whole_debt() : 0);
}

void sim_pay(double nsec)
{
	uint64_t debt;

	if (!cores.running)
		return;
	sim_spend(nsec);
	debt = whole_debt();
	cores.running->owed -= (double)debt;
	if (debt)
		suspend_until(sim.now + debt);
}

void sim_command(const char *function)
{
	sim_trace("calls %s", function);
	sim_pay(SIM_COST(command));
}

uintptr_t sim_thread_id(void)
{
	return cores.running ? cores.running->id : 1;
}

static void run_threads(void)
{
	struct sim_core *self = cores.running;

	sim_blocks = 0;
	sim.caller = self->worker_of;
	for (;;) {
		self->run(self->arg);
		sim_pay(0);
		if (!self->is_worker && !--cores.applications && cores.joiner)
			sim_task_ready(&cores.joiner->task);
		self->run = NULL;
		TAILQ_INSERT_HEAD(&cores.spare, self, link);
		suspend();
	}
}

static struct sim_core *new_core(void)
{
	struct sim_core *core = sim_alloc(sizeof(*core));

	core->stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	sim_require(core->stack != MAP_FAILED && !getcontext(&core->context),
		    "no memory for a thread's stack");
	core->context.uc_stack.ss_sp = core->stack;
	core->context.uc_stack.ss_size = STACK_SIZE;
	makecontext(&core->context, run_threads, 0);
	core->task = (struct sim_task){ resume, SIM_TASK_THREAD, NULL, 0, 0 };
	sim_table_add(&cores.all, core);
	return core;
}

static struct sim_core *start(const char *name, void (*run)(void *arg),
			      void *arg, uint64_t due)
{
	struct sim_core *core = TAILQ_FIRST(&cores.spare);

	if (core)
		TAILQ_REMOVE(&cores.spare, core, link);
	else
		core = new_core();
	core->name = name;
	core->run = run;
	core->arg = arg;
	core->id = ++cores.last_id;
	core->worker_of = NULL;
	core->is_worker = false;
	sim_task_at(&core->task, due);
	return core;
}

void sim_spawn(const char *name, void (*run)(void *arg), void *arg)
{
	sim_require(sim.costs, "sim_spawn() before sim_start_clock()");
	cores.applications++;
	start(name, run, arg, sim_time());
}

void sim_wake_worker(struct sim_process *process, void (*run)(void *arg),
		     void *arg)
{
	struct sim_core *core = start("progress", run, arg,
				      sim.now + (uint64_t)sim.costs->wakeup);

	core->is_worker = true;
	core->worker_of = process;
	if (process) {
		process->worker_core = core;
		sim_stir_process(process);
	}
}

void sim_join(void)
{
	sim_pay(0);
	cores.joiner = cores.running;
	while (cores.applications)
		suspend();
	cores.joiner = NULL;
}

void sim_futex_wait(const unsigned int *word, unsigned int value)
{
	sim_require(sim.costs, "a lock is contended before the clock runs");
	sim_pay(sim.costs->system_call);
	if (*word != value)
		return;
	sim_trace("sleeps on a lock");
	cores.running->futex = word;
	TAILQ_INSERT_TAIL(&cores.on_futex, cores.running, link);
	suspend();
	sim_trace("is woken");
}

void sim_futex_wake(const void *word)
{
	struct sim_core *core;

	sim_pay(SIM_COST(system_call));
	TAILQ_FOREACH(core, &cores.on_futex, link) {
		if (core->futex != word)
			continue;
		TAILQ_REMOVE(&cores.on_futex, core, link);
		sim_task_at(&core->task, sim.now + (uint64_t)sim.costs->wakeup);
		return;
	}
}

void sim_stir_process(struct sim_process *process)
{
	process->idle_polls = 0;
	if (process->spinner)
		sim_task_ready(&process->spinner->task);
}

void sim_stir(struct ibv_context *context)
{
	sim_pay(0);
	sim_stir_process(sim_process_of(context));
}

void sim_spin_for_real(void)
{
	cores.spins_for_real = true;
}

/* While its worker runs, a loop has to contend for the locks. */
static uint64_t end_of_skip(const struct sim_process *process)
{
	const struct sim_core *worker = process->worker_core;
	bool is_first = process->idle_polls == IDLE_POLLS + 1;
	uint64_t end = sim.now + (is_first ? FIRST_SKIP : LATER_SKIP);

	if (!worker)
		return end;
	if (worker->task.table != &sim.timers)
		return sim.now;
	return worker->task.due - SPIN_LEAD < end ?
		       worker->task.due - SPIN_LEAD :
		       end;
}

void sim_spin(struct ibv_context *context, uint64_t until)
{
	struct sim_process *process = sim_process_of(context);
	uint64_t end, back_at;

	/* The loop's next poll pays for this one, unless we skip. */
	sim_spend(sim.costs->block);
	if (cores.spins_for_real || ++process->idle_polls <= IDLE_POLLS)
		return;
	end = end_of_skip(process);
	if (until < end)
		end = until;
	back_at = sim_time();
	if (end <= back_at)
		return;
	process->spinner = cores.running;
	suspend_until(end);
	process->spinner = NULL;
	cores.running->owed = back_at > sim.now ? (double)(back_at - sim.now) :
						  0;
}

void sim_set_trace(bool on)
{
	cores.trace_start = on ? sim_time() : 0;
}

void sim_trace(const char *format, ...)
{
	va_list args;

	if (!cores.trace_start)
		return;
	printf("%9" PRId64 " ns  %-9s ",
	       (int64_t)(sim_time() - cores.trace_start),
	       cores.running ? cores.running->name : "adapter");
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void sim_start_clock(const struct sim_costs *costs)
{
	sim_require(!sim.costs, "the clock runs already");
	cores = (struct cores){
		.main = { .task = { resume, SIM_TASK_THREAD, NULL, 0, 0 },
			  .name = "main",
			  .id = 1 },
		.running = &cores.main,
		.last_id = 1,
	};
	TAILQ_INIT(&cores.spare);
	TAILQ_INIT(&cores.on_futex);
	sim_blocks = 0;
	sim.costs = costs;
}

void sim_stop_clock(void)
{
	for (size_t i = 0; i < cores.all.count; i++) {
		struct sim_core *core = cores.all.slots[i];

		sim_require(!core->run, "the thread %s still runs", core->name);
		munmap(core->stack, STACK_SIZE);
		free(core);
	}
	free(cores.all.slots);
	cores = (struct cores){ 0 };
	sim.costs = NULL;
}
