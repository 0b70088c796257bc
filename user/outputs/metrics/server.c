#include "outputs/metrics/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"
#include "outputs/metrics/cgroups.h"
#include "outputs/metrics/exposition.h"

enum {
	MAX_CLIENTS = 32,
	IDLE_TIMEOUT_S = 120,
	BLOCK_BYTES = 32 * 1024,
};

struct server {
	struct sink sink;
	struct collector *collector;
	const struct host *host;
	size_t max_processes;
	struct cgroup_table *cgroups;
	int listener;
	struct MHD_Daemon *daemon; /* NULL until the first readings */
	int err;

	GMutex lock;
	struct snapshot *latest; /* under the lock */

	GQueue clients; /* struct MHD_Connection, by last request; only the HTTP thread uses it */
};

static ssize_t read_body(void *exposition, uint64_t position, char *buffer, size_t bytes)
{
	size_t given = exposition_read(exposition, buffer, bytes);

	(void)position;
	return given ? (ssize_t)given : MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_body(void *exposition)
{
	exposition_close(exposition);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, EXPOSITION_CONTENT_TYPE);
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result respond_with_directions(struct MHD_Connection *connection, unsigned status)
{
	static char text[] = "accountd answers GET /metrics\n";

	return respond(connection, status,
		       MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result respond_with_metrics(struct MHD_Connection *connection,
					    struct server *server, bool head_only)
{
	g_mutex_lock(&server->lock);
	struct snapshot *snapshot = snapshot_ref(server->latest);
	g_mutex_unlock(&server->lock);

	struct exposition *body = exposition_open(snapshot);
	struct MHD_Response *response = MHD_create_response_from_callback(
		MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_body, body, close_body);

	if (!response)
		exposition_close(body);
	/* libmicrohttpd 0.9.75 sends a last chunk even for HEAD, which spoils the next reply. */
	else if (head_only)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	return respond(connection, MHD_HTTP_OK, response);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
				  const char *method, const char *version, const char *upload,
				  size_t *upload_bytes, void **request)
{
	struct server *server = context;

	(void)version;
	(void)upload;
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return respond_with_directions(connection, MHD_HTTP_METHOD_NOT_ALLOWED);

	/* An answer before the request's end would close the connection. */
	if (!*request || *upload_bytes) {
		*request = server;
		*upload_bytes = 0;
		return MHD_YES;
	}
	if (g_queue_remove(&server->clients, connection))
		g_queue_push_tail(&server->clients, connection);
	if (strcmp(url, "/metrics") == 0)
		return respond_with_metrics(connection, server, strcmp(method, "HEAD") == 0);
	return respond_with_directions(connection,
				       strcmp(url, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND);
}

/* A new client displaces the stalest, since a plain limit would let slow ones shut out the rest. */
static void on_connection(void *context, struct MHD_Connection *connection, void **unused,
			  enum MHD_ConnectionNotificationCode code)
{
	struct server *server = context;

	(void)unused;
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		g_queue_remove(&server->clients, connection);
		return;
	}
	g_queue_push_tail(&server->clients, connection);
	if (server->clients.length > MAX_CLIENTS)
		shutdown(MHD_get_connection_info(g_queue_pop_head(&server->clients),
						 MHD_CONNECTION_INFO_CONNECTION_FD)
				 ->connect_fd,
			 SHUT_RDWR);
}

static void start(struct server *server)
{
	server->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
					  on_request, server, MHD_OPTION_LISTEN_SOCKET,
					  server->listener, MHD_OPTION_NOTIFY_CONNECTION,
					  on_connection, server, MHD_OPTION_CONNECTION_TIMEOUT,
					  (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!server->daemon) {
		diag_error("cannot start the HTTP server: %s", strerror(errno));
		server->err = -EIO;
		collector_stop(server->collector);
	}
}

static void publish(struct sink *sink, const GPtrArray *processes)
{
	struct server *server = (struct server *)sink;
	struct snapshot *fresh =
		snapshot_take(processes, server->max_processes, host_health(server->host));
	struct snapshot *stale = server->latest;

	fresh->cgroups = cgroup_table_read(server->cgroups);
	g_mutex_lock(&server->lock);
	server->latest = fresh;
	g_mutex_unlock(&server->lock);
	snapshot_unref(stale);
	if (!server->daemon && !server->err)
		start(server);
}

static int server_close(struct sink *sink)
{
	struct server *server = (struct server *)sink;
	int err = server->err;

	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	else if (!err)
		close(server->listener);
	snapshot_unref(server->latest);
	cgroup_table_free(server->cgroups);
	g_mutex_clear(&server->lock);
	g_free(server);
	return err;
}

struct sink *server_sink_open(int listener, struct collector *collector, const struct host *host,
			      size_t max_processes)
{
	struct server *server = g_new(struct server, 1);

	*server = (struct server){
		.sink = { .tick = publish, .close = server_close },
		.collector = collector,
		.host = host,
		.max_processes = max_processes,
		.cgroups = cgroup_table_new(max_processes),
		.listener = listener,
	};
	g_mutex_init(&server->lock);
	return &server->sink;
}
