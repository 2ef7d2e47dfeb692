/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "storage/server.h"

#include <inttypes.h>
#include <pthread.h>
#include <rdma/fi_ext_rdmastor.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/payload.h"
#include "common/program.h"
#include "storage/completion.h"
#include "storage/protocol.h"

#define RECEIVES 64
#define BUFFERS 256
/* So that a few stalled clients cannot hold them all. */
#define BUFFERS_PER_CLIENT 8

struct receive {
	struct fi_context2 context;
	struct storage_request request;
};

struct read {
	struct fi_context2 context;
	struct job *job;
};

/* A request that has arrived. It belongs to no thread, unless one waits. */
struct job {
	STAILQ_ENTRY(job) link;
	struct storage_request request;
	char *buffer;
	bool awaited;
	uint64_t read_start;
	size_t pages_posted;
	/* Its READs under way, and one more until the last is posted. */
	_Atomic size_t unfinished;
	_Atomic int err;
	/* One is enough for a provider that takes the whole list. */
	struct read reads[STORAGE_PAGES];
};

STAILQ_HEAD(jobs, job);

struct peer {
	fi_addr_t addr;
	uint32_t buffers;
	/* Put off until another of this client's requests starts or ends. */
	struct jobs parked;
	/* Doomed, and waiting for the rest of their round. */
	struct jobs gathered;
	uint32_t gathered_count;
	uint64_t longest_doomed_read;
};

struct thread {
	struct job *awaited;
	_Atomic uint64_t completed;
};

struct server {
	struct server_config config;
	struct fi_rdmastor_ep_ops *extension;
	struct thread *threads;
	struct receive receives[RECEIVES];
	char *memory;

	/* Guards all below. */
	pthread_mutex_t lock;
	enum server_mode mode;
	server_stall_fn *stall;
	void *stall_arg;
	struct peer *peers;
	struct jobs arrived;
	/* Taken on, but the provider has said -FI_EAGAIN. */
	struct jobs retries;
	char *free_buffers[BUFFERS];
	size_t free_count;
	struct server_load load;
};

static struct job *pop(struct jobs *jobs)
{
	struct job *job = STAILQ_FIRST(jobs);

	if (job)
		STAILQ_REMOVE_HEAD(jobs, link);
	return job;
}

static struct peer *peer_of(const struct server *server, const struct job *job)
{
	return &server->peers[job->request.client];
}

static void retry_later(struct server *server, struct job *job)
{
	pthread_mutex_lock(&server->lock);
	STAILQ_INSERT_TAIL(&server->retries, job, link);
	pthread_mutex_unlock(&server->lock);
}

static void unpark(struct server *server, struct peer *peer)
{
	struct job *job = pop(&peer->parked);

	if (job)
		STAILQ_INSERT_HEAD(&server->arrived, job, link);
}

static void release(struct server *server, struct job *job)
{
	struct peer *peer = peer_of(server, job);

	pthread_mutex_lock(&server->lock);
	server->free_buffers[server->free_count++] = job->buffer;
	peer->buffers--;
	unpark(server, peer);
	server->load.requests--;
	pthread_mutex_unlock(&server->lock);
	free(job);
}

/* An error means a lost connection, which the client learns of by itself. */
static bool reply(struct server *server, struct thread *thread, struct job *job)
{
	struct storage_reply message = { job->request.round };
	ssize_t result = fi_inject(server->config.endpoint->ep, &message,
				   sizeof(message), peer_of(server, job)->addr);

	if (result == -FI_EAGAIN) {
		retry_later(server, job);
		return false;
	}
	thread->completed += !result;
	release(server, job);
	return true;
}

static void verify(const struct job *job)
{
	const struct storage_request *request = &job->request;

	for (size_t i = 0; i < STORAGE_PAGES; i++) {
		size_t offset = ft_payload_mismatch(
			job->buffer + i * STORAGE_PAGE_SIZE, STORAGE_PAGE_SIZE,
			storage_page_seed(request->client,
					  storage_page(request, i)));

		if (offset < STORAGE_PAGE_SIZE)
			ft_fail("byte %zu of page %zu from client %" PRIu32
				" is wrong",
				offset, i, request->client);
	}
}

static void note_doomed_read(struct server *server, const struct job *job)
{
	uint64_t time = server->config.now() - job->read_start;
	struct peer *peer = peer_of(server, job);

	pthread_mutex_lock(&server->lock);
	server->load.doomed_reads--;
	if (time > peer->longest_doomed_read)
		peer->longest_doomed_read = time;
	pthread_mutex_unlock(&server->lock);
}

static void finish(struct server *server, struct thread *thread,
		   struct job *job)
{
	if (job->request.doomed)
		note_doomed_read(server, job);
	if (job->err) {
		release(server, job);
		return;
	}
	verify(job);
	reply(server, thread, job);
}

/* Once the count has dropped, another thread may free @job. */
static void count_down(struct server *server, struct thread *thread,
		       struct job *job)
{
	bool awaited = job->awaited;

	if (!--job->unfinished && !awaited)
		finish(server, thread, job);
}

static ssize_t post_read(struct server *server, struct job *job)
{
	const struct ft_endpoint *endpoint = server->config.endpoint;
	size_t limit = endpoint->info->tx_attr->rma_iov_limit;
	size_t first = job->pages_posted, left = STORAGE_PAGES - first;
	size_t count = left < limit ? left : limit;
	struct iovec local = { job->buffer + first * STORAGE_PAGE_SIZE,
			       count * STORAGE_PAGE_SIZE };
	struct fi_msg_rma msg = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = peer_of(server, job)->addr,
		.rma_iov = &job->request.pages[first],
		.rma_iov_count = count,
		.context = &job->reads[first],
	};
	ssize_t result;

	job->reads[first].job = job;
	job->unfinished++;
	result = fi_readmsg(endpoint->ep, &msg, FI_COMPLETION);
	if (result)
		job->unfinished--;
	else
		job->pages_posted += count;
	return result;
}

static bool post_reads(struct server *server, struct thread *thread,
		       struct job *job)
{
	ssize_t result = 0;

	while (!result && job->pages_posted < STORAGE_PAGES)
		result = post_read(server, job);
	if (result == -FI_EAGAIN) {
		retry_later(server, job);
		return false;
	}
	if (result)
		job->err = (int)-result;
	count_down(server, thread, job);
	return true;
}

static bool retry_one(struct server *server, struct thread *thread)
{
	struct job *job;

	pthread_mutex_lock(&server->lock);
	job = pop(&server->retries);
	pthread_mutex_unlock(&server->lock);
	if (!job)
		return false;
	return job->unfinished ? post_reads(server, thread, job) :
				 reply(server, thread, job);
}

/*
 * A request needs a READ and a reply. If its READ cannot start at once, it only
 * ties up a buffer, which is worth it until there is one for each thread.
 */
static bool has_room(struct server *server, const struct peer *peer)
{
	struct fi_rdmastor_room room = { .size = sizeof(room) };

	if (peer->buffers == BUFFERS_PER_CLIENT)
		return false;
	if (!server->extension || server->mode == SERVER_WAITING)
		return true;
	ft_check("peer_room",
		 server->extension->peer_room(server->config.endpoint->ep,
					      peer->addr, &room));
	if (room.operations >= 2 &&
	    (room.transfers || room.unfinished < server->config.threads))
		return true;
	server->load.put_off++;
	return false;
}

/* Takes on the oldest request that there is room for. */
static struct job *admit(struct server *server)
{
	struct job *job;

	while (server->free_count && (job = pop(&server->arrived))) {
		struct peer *peer = peer_of(server, job);

		if (has_room(server, peer)) {
			job->buffer =
				server->free_buffers[--server->free_count];
			job->awaited = server->mode == SERVER_WAITING;
			peer->buffers++;
			unpark(server, peer);
			server->load.doomed_reads += job->request.doomed != 0;
			return job;
		}
		if (!peer->buffers) {
			/* Nothing would ever unpark it. */
			STAILQ_INSERT_TAIL(&server->arrived, job, link);
			break;
		}
		STAILQ_INSERT_TAIL(&peer->parked, job, link);
	}
	return NULL;
}

static bool start_one(struct server *server, struct thread *thread)
{
	struct job *job;

	pthread_mutex_lock(&server->lock);
	job = admit(server);
	pthread_mutex_unlock(&server->lock);
	if (!job)
		return false;

	if (job->request.doomed) {
		job->read_start = server->config.now();
		server->stall(server->stall_arg, job->request.client);
	}
	if (job->awaited)
		thread->awaited = job;
	job->unfinished = 1;
	post_reads(server, thread, job);
	return true;
}

static void post_receive(struct server *server, struct receive *receive)
{
	ft_check("fi_recv", fi_recv(server->config.endpoint->ep,
				    &receive->request, sizeof(receive->request),
				    NULL, FI_ADDR_UNSPEC, receive));
}

static void on_request(struct server *server, struct receive *receive)
{
	struct job *job = ft_alloc(1, sizeof(*job));
	struct peer *peer;

	job->request = receive->request;
	post_receive(server, receive);
	if (job->request.client >= server->config.clients)
		ft_fail("a request names no known client");
	peer = peer_of(server, job);

	pthread_mutex_lock(&server->lock);
	server->load.requests++;
	STAILQ_INSERT_TAIL(&peer->gathered, job, link);
	if (++peer->gathered_count >= job->request.doomed) {
		STAILQ_CONCAT(&server->arrived, &peer->gathered);
		peer->gathered_count = 0;
	}
	pthread_mutex_unlock(&server->lock);
}

static bool take_completion(struct server *server, struct thread *thread)
{
	struct fi_cq_err_entry entry;

	if (!next_completion(server->config.endpoint->cq, &entry))
		return false;
	if (entry.flags & FI_RECV) {
		ft_check("a receive", -entry.err);
		on_request(server, entry.op_context);
	} else if (entry.flags & FI_READ) {
		struct job *job = ((struct read *)entry.op_context)->job;

		if (entry.err)
			job->err = entry.err;
		count_down(server, thread, job);
	}
	return true;
}

bool server_step(struct server *server, uint32_t index)
{
	struct thread *thread = &server->threads[index];
	bool worked = take_completion(server, thread);

	worked |= retry_one(server, thread);
	if (thread->awaited) {
		if (thread->awaited->unfinished)
			return worked;
		finish(server, thread, thread->awaited);
		thread->awaited = NULL;
		worked = true;
	}
	return start_one(server, thread) || worked;
}

struct server *server_open(const struct server_config *config)
{
	struct server *server = ft_alloc(1, sizeof(*server));
	void *extension;

	server->config = *config;
	if (config->endpoint->ep->fid.ops->ops_open &&
	    !fi_open_ops(&config->endpoint->ep->fid, FI_RDMASTOR_EP_OPS, 0,
			 &extension, NULL))
		server->extension = extension;
	server->threads = ft_alloc(config->threads, sizeof(*server->threads));
	pthread_mutex_init(&server->lock, NULL);
	STAILQ_INIT(&server->arrived);
	STAILQ_INIT(&server->retries);

	server->peers = ft_alloc(config->clients, sizeof(*server->peers));
	for (uint32_t i = 0; i < config->clients; i++) {
		server->peers[i].addr = config->addrs[i];
		STAILQ_INIT(&server->peers[i].parked);
		STAILQ_INIT(&server->peers[i].gathered);
	}
	server->memory = ft_alloc(BUFFERS, STORAGE_LIST_SIZE);
	for (size_t i = 0; i < BUFFERS; i++)
		server->free_buffers[i] = server->memory +
					  i * STORAGE_LIST_SIZE;
	server->free_count = BUFFERS;
	for (size_t i = 0; i < RECEIVES; i++)
		post_receive(server, &server->receives[i]);
	return server;
}

void server_close(struct server *server)
{
	pthread_mutex_destroy(&server->lock);
	free(server->memory);
	free(server->peers);
	free(server->threads);
	free(server);
}

void server_begin(struct server *server, enum server_mode mode,
		  server_stall_fn *stall, void *arg)
{
	pthread_mutex_lock(&server->lock);
	server->mode = mode;
	server->stall = stall;
	server->stall_arg = arg;
	server->load.put_off = 0;
	for (uint32_t i = 0; i < server->config.threads; i++)
		server->threads[i].completed = 0;
	for (uint32_t i = 0; i < server->config.clients; i++)
		server->peers[i].longest_doomed_read = 0;
	pthread_mutex_unlock(&server->lock);
}

struct server_load server_load(struct server *server)
{
	struct server_load load;

	pthread_mutex_lock(&server->lock);
	load = server->load;
	pthread_mutex_unlock(&server->lock);
	return load;
}

uint64_t server_completed_by(struct server *server, uint32_t thread)
{
	return server->threads[thread].completed;
}

uint64_t server_longest_doomed_read(struct server *server, uint32_t client)
{
	uint64_t time;

	pthread_mutex_lock(&server->lock);
	time = server->peers[client].longest_doomed_read;
	pthread_mutex_unlock(&server->lock);
	return time;
}
