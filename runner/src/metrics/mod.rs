//! `--metrics`: Prometheus metrics, and checks of liveness and readiness, over HTTP.

mod exposition;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use connector_core::{IoContext, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use runtime::{Activity, Control};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

/// One more ends the oldest, so clients that hang about can't keep a check out.
const MAX_CONNECTIONS: usize = 64;
/// How long a client may take to ask and to read the answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REQUEST_HEAD: usize = 16 << 10;

/// Listens at `address`, and answers on the job's own threads until the runtime ends.
pub(crate) async fn start(address: &str, control: &Control) -> Result<()> {
    let cant = || format!("can't serve metrics at {address}");
    let listener = TcpListener::bind(address).await.context(cant)?;
    tracing::info!("metrics are at http://{}/metrics", listener.local_addr().context(cant)?);
    tokio::spawn(accept(listener, Pages { control: control.clone(), started: SystemTime::now() }));
    Ok(())
}

async fn accept(listener: TcpListener, pages: Pages) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|connection| !connection.is_finished());
                if connections.len() == MAX_CONNECTIONS {
                    connections.pop_front().inspect(|oldest| oldest.abort());
                }
                connections.push_back(tokio::spawn(pages.clone().serve(stream)));
            }
            Err(error) => {
                tracing::warn!("can't accept a connection for metrics: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[derive(Clone)]
struct Pages {
    control: Control,
    started: SystemTime,
}

impl Pages {
    async fn serve(self, stream: TcpStream) {
        let service = service_fn(|request: hyper::Request<_>| {
            std::future::ready(Ok::<_, Infallible>(
                self.answer(request.method(), request.uri().path()),
            ))
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_HEAD);
        let connection = http.serve_connection(TokioIo::new(stream), service);
        // A client's faults are its own business.
        let _ = tokio::time::timeout(PATIENCE, connection).await;
    }

    fn answer(&self, method: &Method, path: &str) -> Response<Full<Bytes>> {
        let (status, body) = match path {
            _ if method != Method::GET && method != Method::HEAD => {
                (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
            }
            "/metrics" => (StatusCode::OK, exposition::of(&self.control.figures(), self.started)),
            "/healthz" => (StatusCode::OK, "alive\n".into()),
            "/readyz" => match self.control.figures().activity {
                Activity::Running => (StatusCode::OK, "ready\n".into()),
                Activity::Starting => (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into()),
                _ => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
            },
            _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let kind = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response
            .headers_mut()
            .extend([(CONTENT_TYPE, kind), (ALLOW, HeaderValue::from_static("GET, HEAD"))]);
        response
    }
}
