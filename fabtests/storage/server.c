/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <sys/queue.h>

#include <rdma/fi_ext_rdmastor.h>

#include "storage/storage.h"

#define RECEIVES 64
#define BUFFERS 256
/* So that a few stalled clients cannot hold them all. */
#define BUFFERS_PER_CLIENT 8

/* A request that has arrived. It belongs to no thread, unless one waits. */
struct job {
	STAILQ_ENTRY(job) link;
	struct storage_request request;
	struct peer *peer;
	char *buffer;
	bool awaited;
	uint64_t read_start;
	size_t pages_posted;
	/* Its READs under way, and one more until the last is posted. */
	_Atomic size_t unfinished;
	_Atomic int err;
	/* One is enough for a provider that takes the whole list. */
	struct read {
		struct fi_context2 context;
		struct job *job;
	} reads[STORAGE_PAGES];
};

STAILQ_HEAD(jobs, job);

struct peer {
	fi_addr_t addr;
	uint32_t buffers;
	/* Until another of this client's requests starts or ends. */
	struct jobs deferred;
	/* Until the rest of a round that is to be stalled has come. */
	struct jobs held;
	uint32_t held_count;
	_Atomic uint64_t longest_stalled_read;
};

struct server_stats server_stats;

static struct server {
	struct ft_endpoint *endpoint;
	struct fi_rdmastor_ep_ops *extension;
	struct job *awaited[SERVER_MAX_THREADS];
	struct receive {
		struct fi_context2 context;
		struct storage_request request;
	} receives[RECEIVES];
	char *memory;

	/* Guards all below. */
	pthread_mutex_t lock;
	enum server_mode mode;
	void (*stall)(uint32_t client);
	struct peer *peers;
	struct jobs arrived;
	/* Taken on, but the provider has said -FI_EAGAIN. */
	struct jobs retries;
	char *free_buffers[BUFFERS];
	size_t free_count;
} server;

static struct job *pop(struct jobs *jobs)
{
	struct job *job = STAILQ_FIRST(jobs);

	if (job)
		STAILQ_REMOVE_HEAD(jobs, link);
	return job;
}

/* Takes the result of posting for @job, and says whether it has queued it. */
static bool retry_if_busy(struct job *job, ssize_t result)
{
	if (result != -FI_EAGAIN)
		return false;
	pthread_mutex_lock(&server.lock);
	STAILQ_INSERT_TAIL(&server.retries, job, link);
	pthread_mutex_unlock(&server.lock);
	return true;
}

static void resume_deferred(struct peer *peer)
{
	struct job *job = pop(&peer->deferred);

	if (job)
		STAILQ_INSERT_HEAD(&server.arrived, job, link);
}

static void release(struct job *job)
{
	pthread_mutex_lock(&server.lock);
	server.free_buffers[server.free_count++] = job->buffer;
	job->peer->buffers--;
	resume_deferred(job->peer);
	server_stats.requests--;
	pthread_mutex_unlock(&server.lock);
	free(job);
}

/* An error means a lost connection, which the client learns of by itself. */
static bool reply(uint32_t thread, struct job *job)
{
	ssize_t result = fi_inject(server.endpoint->ep, &job->request.round,
				   sizeof(job->request.round), job->peer->addr);

	if (retry_if_busy(job, result))
		return false;
	server_stats.completed[thread] += !result;
	release(job);
	return true;
}

static void end_stalled_read(const struct job *job)
{
	uint64_t time = cluster.now() - job->read_start;

	pthread_mutex_lock(&server.lock);
	server_stats.stalled_reads--;
	if (time > job->peer->longest_stalled_read)
		job->peer->longest_stalled_read = time;
	pthread_mutex_unlock(&server.lock);
}

static void finish(uint32_t thread, struct job *job)
{
	const struct storage_request *request = &job->request;

	if (request->stall_depth)
		end_stalled_read(job);
	if (job->err) {
		release(job);
		return;
	}
	for (size_t i = 0; i < STORAGE_PAGES; i++)
		ft_verify(job->buffer + i * STORAGE_PAGE_SIZE,
			  STORAGE_PAGE_SIZE,
			  storage_page_seed(request->client,
					    storage_page(request, i)),
			  "page %zu from client %u", i, request->client);
	reply(thread, job);
}

/* Once the count has dropped, another thread may free @job. */
static void count_down(uint32_t thread, struct job *job)
{
	bool awaited = job->awaited;

	if (!--job->unfinished && !awaited)
		finish(thread, job);
}

static ssize_t post_read(struct job *job)
{
	size_t first = job->pages_posted;
	size_t count = MIN(STORAGE_PAGES - first,
			   server.endpoint->info->tx_attr->rma_iov_limit);
	struct iovec local = { job->buffer + first * STORAGE_PAGE_SIZE,
			       count * STORAGE_PAGE_SIZE };
	struct fi_msg_rma msg = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = job->peer->addr,
		.rma_iov = &job->request.pages[first],
		.rma_iov_count = count,
		.context = &job->reads[first],
	};
	ssize_t result;

	job->reads[first].job = job;
	job->unfinished++;
	result = fi_readmsg(server.endpoint->ep, &msg, FI_COMPLETION);
	if (result)
		job->unfinished--;
	else
		job->pages_posted += count;
	return result;
}

static bool post_reads(uint32_t thread, struct job *job)
{
	ssize_t result = 0;

	while (!result && job->pages_posted < STORAGE_PAGES)
		result = post_read(job);
	if (retry_if_busy(job, result))
		return false;
	if (result)
		job->err = (int)-result;
	count_down(thread, job);
	return true;
}

static bool retry_one(uint32_t thread)
{
	struct job *job;

	pthread_mutex_lock(&server.lock);
	job = pop(&server.retries);
	pthread_mutex_unlock(&server.lock);
	if (!job)
		return false;
	return job->unfinished ? post_reads(thread, job) : reply(thread, job);
}

/*
 * A request needs a READ and a reply. If its READ cannot start at once, it only
 * ties up a buffer, which is worth it until there is one for each thread.
 */
static bool has_room(const struct peer *peer)
{
	struct fi_rdmastor_room room = { .size = sizeof(room) };

	if (peer->buffers == BUFFERS_PER_CLIENT)
		return false;
	if (!server.extension || server.mode == SERVER_WAITING)
		return true;
	FT_CHECK(server.extension->peer_room(server.endpoint->ep, peer->addr,
					     &room));
	if (room.operations >= 2 &&
	    (room.transfers || room.unfinished < cluster.threads))
		return true;
	server_stats.put_off++;
	return false;
}

/* Takes on the oldest request that there is room for. */
static struct job *admit(void)
{
	struct job *job;

	while (server.free_count && (job = pop(&server.arrived))) {
		if (has_room(job->peer)) {
			job->buffer = server.free_buffers[--server.free_count];
			job->awaited = server.mode == SERVER_WAITING;
			job->peer->buffers++;
			resume_deferred(job->peer);
			return job;
		}
		if (!job->peer->buffers) {
			/* Nothing would ever resume it. */
			STAILQ_INSERT_TAIL(&server.arrived, job, link);
			break;
		}
		STAILQ_INSERT_TAIL(&job->peer->deferred, job, link);
	}
	return NULL;
}

static bool start_one(uint32_t thread)
{
	struct job *job;

	pthread_mutex_lock(&server.lock);
	job = admit();
	pthread_mutex_unlock(&server.lock);
	if (!job)
		return false;

	if (job->request.stall_depth) {
		server_stats.stalled_reads++;
		job->read_start = cluster.now();
		server.stall(job->request.client);
	}
	if (job->awaited)
		server.awaited[thread] = job;
	job->unfinished = 1;
	post_reads(thread, job);
	return true;
}

static void post_receive(struct receive *receive)
{
	FT_CHECK(fi_recv(server.endpoint->ep, &receive->request,
			 sizeof(receive->request), NULL, FI_ADDR_UNSPEC,
			 receive));
}

static void on_request(struct receive *receive)
{
	struct job *job = ft_alloc(1, sizeof(*job));
	struct peer *peer;

	job->request = receive->request;
	post_receive(receive);
	ft_expect(job->request.client < cluster.client_count,
		  "a request names no known client");
	peer = job->peer = &server.peers[job->request.client];

	pthread_mutex_lock(&server.lock);
	server_stats.requests++;
	STAILQ_INSERT_TAIL(&peer->held, job, link);
	if (++peer->held_count >= job->request.stall_depth) {
		STAILQ_CONCAT(&server.arrived, &peer->held);
		peer->held_count = 0;
	}
	pthread_mutex_unlock(&server.lock);
}

static bool take_completion(uint32_t thread)
{
	struct fi_cq_err_entry entry;

	if (!ft_next_completion(server.endpoint->cq, &entry))
		return false;
	if (entry.flags & FI_RECV) {
		ft_check("a receive", -entry.err);
		on_request(entry.op_context);
	} else if (entry.flags & FI_READ) {
		struct job *job = ((struct read *)entry.op_context)->job;

		if (entry.err)
			job->err = entry.err;
		count_down(thread, job);
	}
	return true;
}

bool server_step(uint32_t thread)
{
	bool worked = take_completion(thread);

	worked |= retry_one(thread);
	if (server.awaited[thread]) {
		if (server.awaited[thread]->unfinished)
			return worked;
		finish(thread, server.awaited[thread]);
		server.awaited[thread] = NULL;
		worked = true;
	}
	return start_one(thread) || worked;
}

void server_open(struct ft_endpoint *endpoint, const fi_addr_t *addrs)
{
	struct fid *ep = &endpoint->ep->fid;
	void *extension;

	server = (struct server){
		.endpoint = endpoint,
		.memory = ft_alloc(BUFFERS, STORAGE_LIST_SIZE),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.peers = ft_alloc(cluster.client_count, sizeof(*server.peers)),
		.arrived = STAILQ_HEAD_INITIALIZER(server.arrived),
		.retries = STAILQ_HEAD_INITIALIZER(server.retries),
		.free_count = BUFFERS,
	};
	if (ep->ops->ops_open &&
	    !fi_open_ops(ep, FI_RDMASTOR_EP_OPS, 0, &extension, NULL))
		server.extension = extension;
	for (uint32_t i = 0; i < cluster.client_count; i++) {
		server.peers[i].addr = addrs[i];
		STAILQ_INIT(&server.peers[i].deferred);
		STAILQ_INIT(&server.peers[i].held);
	}
	for (size_t i = 0; i < BUFFERS; i++)
		server.free_buffers[i] = server.memory + i * STORAGE_LIST_SIZE;
	for (size_t i = 0; i < RECEIVES; i++)
		post_receive(&server.receives[i]);
}

void server_close(void)
{
	free(server.memory);
	free(server.peers);
}

void server_begin(enum server_mode mode, void (*stall)(uint32_t client))
{
	pthread_mutex_lock(&server.lock);
	server.mode = mode;
	server.stall = stall;
	server_stats.put_off = 0;
	for (uint32_t i = 0; i < cluster.threads; i++)
		server_stats.completed[i] = 0;
	for (uint32_t i = 0; i < cluster.client_count; i++)
		server.peers[i].longest_stalled_read = 0;
	pthread_mutex_unlock(&server.lock);
}

uint64_t server_longest_stalled_read(uint32_t client)
{
	return server.peers[client].longest_stalled_read;
}
