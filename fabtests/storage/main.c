/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-storage: the trials on real endpoints and threads, in one process.
 *
 * It stalls a client of any provider that uses verbs, from outside the
 * provider. A stopped process would not do, since its device goes on answering
 * READs, but a QP in the error state drops what it is sent. Two things would
 * end the stall early. The client would see its flushed work and disconnect, so
 * its CQs are made to look empty. The server's device would run out of retries
 * within 4 s, so every QP gets a longer ACK time-out.
 */
#include <dlfcn.h>

#include <infiniband/verbs.h>

#include "storage/storage.h"

#define MAX_CLIENTS 1024
/* The longest stall that retries and keepalives sit out. */
#define MAX_STALL_MS 8000
/* 4.096 us times two to this power: 8.6 s. */
#define ACK_TIMEOUT 21
/* Spinning would take the processor from a software device. */
#define NAP_USEC 500

static struct ft_endpoint server_endpoint;
static pthread_t server_threads[SERVER_MAX_THREADS];
static _Atomic bool stopping;

static struct host {
	struct ft_endpoint endpoint;
	/* The one that last carried a message; NULL without verbs. */
	struct ibv_qp *_Atomic qp;
} hosts[MAX_CLIENTS];

/* The client that this thread is driving. */
static _Thread_local struct host *current;

/* The driver's own. All endpoints are on one device. */
static struct ibv_context_ops driver;

static struct ibv_cq *_Atomic muted[2 * MAX_CLIENTS];
static _Atomic size_t muted_count;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr)
{
	if (current && wr->opcode == IBV_WR_SEND)
		current->qp = qp;
	return driver.post_send(qp, wr, bad_wr);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	for (size_t i = muted_count; i--;)
		if (muted[i] == cq)
			return 0;
	return driver.poll_cq(cq, count, wc);
}

/* Takes the place of libibverbs' own, for providers and for librdmacm. */
__attribute__((visibility("default"))) int
ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	__typeof__(ibv_modify_qp) *modify = dlsym(RTLD_NEXT, "ibv_modify_qp");
	struct ibv_context_ops *ops = &qp->context->ops;
	struct ibv_qp_attr patient = *attr;

	ft_expect(modify, "cannot find libibverbs' ibv_modify_qp()");
	pthread_mutex_lock(&lock);
	if (!driver.post_send)
		driver = *ops;
	if (ops->post_send == driver.post_send) {
		ops->post_send = post_send;
		ops->poll_cq = poll_cq;
	}
	pthread_mutex_unlock(&lock);
	patient.timeout = ACK_TIMEOUT;
	return modify(qp, &patient, attr_mask);
}

static void stall(uint32_t client)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp *qp = hosts[client].qp;

	if (!qp)
		return;
	muted[muted_count] = qp->send_cq;
	muted[muted_count + 1] = qp->recv_cq;
	muted_count += 2;
	FT_ERRNO(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	hosts[client].qp = NULL;
}

/* All stalled clients may now notice, and so connect again. */
static void resume(uint32_t client)
{
	muted_count = 0;
}

static void step_clients(void)
{
	bool worked = false;

	for (uint32_t i = 0; i < cluster.client_count; i++) {
		current = &hosts[i];
		worked |= client_step(&cluster.clients[i], ft_now_ns());
	}
	current = NULL;
	if (!worked)
		usleep(NAP_USEC);
}

static void *serve(void *index)
{
	while (!stopping)
		if (!server_step((uint32_t)(size_t)index))
			usleep(NAP_USEC);
	return NULL;
}

static void open_cluster(uint32_t threads, uint32_t clients)
{
	fi_addr_t addrs[MAX_CLIENTS];

	cluster = (struct cluster){
		.threads = threads,
		.client_count = clients,
		.clients = ft_alloc(clients, sizeof(struct client)),
		.now = ft_now_ns,
		.step = step_clients,
		.stall = stall,
		.resume = resume,
	};
	server_endpoint = ft_open_rdm(FI_RMA, FI_THREAD_SAFE);
	for (uint32_t i = 0; i < clients; i++) {
		struct ft_endpoint *endpoint = &hosts[i].endpoint;

		*endpoint = ft_open_rdm(FI_RMA, FI_THREAD_DOMAIN);
		client_open(i, endpoint,
			    ft_av_insert_local(endpoint, &server_endpoint));
		addrs[i] = ft_av_insert_local(&server_endpoint, endpoint);
	}
	server_open(&server_endpoint, addrs);
	for (size_t i = 0; i < threads; i++)
		server_threads[i] = ft_start_thread(serve, (void *)i);
}

static void close_cluster(void)
{
	stopping = true;
	for (uint32_t i = 0; i < cluster.threads; i++)
		pthread_join(server_threads[i], NULL);
	ft_close(&server_endpoint);
	server_close();
	for (uint32_t i = 0; i < cluster.client_count; i++) {
		client_close(&cluster.clients[i]);
		ft_close(&hosts[i].endpoint);
	}
	free(cluster.clients);
}

enum test_case {
	NONE,
	ONE,
	QUARTER,
	SINGLE
};

static const char *const case_table[][2] = {
	[NONE] = { "none", "no client is stalled, which shows the noise" },
	[ONE] = { "one", "one is" },
	[QUARTER] = { "quarter", "a quarter of them are" },
	[SINGLE] = { "single",
		     "one client runs alone, with 16 requests in each round" },
};

static struct ft_choices cases = FT_CHOICES("case", case_table);
static struct ft_choices modes = FT_CHOICES("mode", server_mode_names);
static size_t depth = 4, client_count = 64, thread_count = 4;
static size_t stall_ms = 6000, before_ms = 3000, pace_ms;

static const struct ft_option options[] = {
	FT_FABRIC_OPTIONS,
	{ "-W", "WINDOW", "requests in each round of a client (4)",
	  .number = { &depth, 1, CLIENT_MAX_DEPTH } },
	{ "--clients", "COUNT",
	  "clients, each with an endpoint of its own (64)",
	  .number = { &client_count, 4, MAX_CLIENTS } },
	{ "--threads", "COUNT", "the server's threads (4)",
	  .number = { &thread_count, 1, SERVER_MAX_THREADS } },
	{ "--mode", "MODE",
	  "only 'async', or only 'waiting', the baseline whose\n"
	  "threads wait for their READs",
	  .choices = &modes },
	{ "--case", "CASE", "only this case; may be repeated",
	  .choices = &cases },
	{ "--stall", "MSEC", "how long a stall lasts (6000)",
	  .number = { &stall_ms, 1, MAX_STALL_MS } },
	{ "--before", "MSEC", "how long to measure before it (3000)",
	  .number = { &before_ms, 1, 3600000 } },
	{ "--pace", "MSEC",
	  "the least time between the starts of a client's rounds (0)",
	  .number = { &pace_ms, 0, 60000 } },
	{ 0 },
};

static const struct ft_command command = {
	"rdmastor-storage [OPTION...]\n\n"
	"Runs a server whose threads READ and verify lists of 16 pages of 4 KiB for\n"
	"many clients. It stalls some clients, and shows what the others keep of\n"
	"their throughput.",
	options,
	.listed = &cases,
};

static void run_case(enum test_case which, enum server_mode mode)
{
	const struct trial trial = {
		.mode = mode,
		.victims = which == QUARTER ? cluster.client_count / 4 :
					      which == ONE,
		.victim_depth = (uint32_t)depth,
		.depth = (uint32_t)depth,
		.period = pace_ms * NS_PER_MS,
		.warm_up = before_ms * NS_PER_MS / 4,
		.before = before_ms * NS_PER_MS,
		.stall = stall_ms * NS_PER_MS,
	};

	if (which == SINGLE)
		trial_run_single(mode, trial.before);
	else
		trial_run(&trial);
}

int main(int argc, char **argv)
{
	ft_parse_options(&command, argc, argv);
	open_cluster((uint32_t)thread_count, (uint32_t)client_count);
	if (cases.chosen != 1U << SINGLE)
		trial_print_heading();
	for (enum test_case which = NONE; which <= SINGLE; which++)
		for (enum server_mode mode = 0; mode < SERVER_MODES; mode++)
			if (ft_is_chosen(&cases, which) &&
			    ft_is_chosen(&modes, mode))
				run_case(which, mode);
	close_cluster();
	return 0;
}
