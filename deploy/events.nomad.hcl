# An endless job in shards. docs/deploying.md has the commands.

variable "script" {
  description = "The SQL script, on the machine that submits the job."
  type        = string
  default     = "deploy/endless.sql"
}

variable "environment" {
  description = "The script's variables. Secrets go in the Nomad variable nomad/jobs/events."
  type        = map(string)
}

variable "settings" {
  description = "Job settings, as for --set."
  type        = map(string)
  default     = {}
}

variable "shards" {
  type    = number
  default = 3
}

variable "runner" {
  description = "The binary, on every client."
  type        = string
  default     = "/usr/local/bin/runner"
}

variable "user" {
  description = "The account that it runs as. If empty, that of the Nomad client."
  type        = string
  default     = "runner"
}

variable "rejects_dir" {
  description = "Where rejects files go. It must be one shared directory at this path on every client."
  type        = string
  default     = "/mnt/shared/events"
}

job "events" {
  group "shards" {
    count = var.shards

    # A replacement keeps the index of the allocation that it replaces, and so its shard.
    # A restart in place could take the checkpoints back from a replacement.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      unlimited      = true
      delay          = "5s"
      delay_function = "exponential"
      max_delay      = "2m"
    }

    # No canaries: each would be a second process of a running shard.
    update {
      max_parallel = 1
    }

    network {
      port "metrics" {}
    }

    service {
      name     = "events"
      provider = "nomad"
      port     = "metrics"

      check {
        name      = "ready"
        type      = "http"
        path      = "/readyz"
        interval  = "5s"
        timeout   = "5s"
        on_update = "ignore"
      }

      check {
        name     = "alive"
        type     = "http"
        path     = "/healthz"
        interval = "10s"
        timeout  = "5s"

        check_restart {
          limit = 6
          grace = "1m"
        }
      }
    }

    task "runner" {
      driver       = "raw_exec"
      user         = var.user
      kill_signal  = "SIGTERM"
      kill_timeout = "30s" # above execution.shutdown.timeout

      config {
        command  = var.runner
        work_dir = var.rejects_dir
        args = concat(
          [
            "run", "${NOMAD_TASK_DIR}/job.sql",
            "--shard=${NOMAD_ALLOC_INDEX}/${var.shards}",
            "--metrics=${NOMAD_ADDR_metrics}",
            "--log-format=json",
          ],
          [
            for key, value in merge({ "execution.shutdown.timeout" = "20s" }, var.settings) :
            "--set=${key}=${value}"
          ],
        )
      }

      env = var.environment

      template {
        destination = "local/job.sql"
        data        = file(var.script)
        # So that {{ in the script is plain text.
        left_delimiter = "<no template>"
      }

      template {
        destination = "secrets/environment"
        env         = true
        data        = <<-END
          {{ with nomadVar "nomad/jobs/events" }}{{ range .Tuples }}{{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        END
      }

      resources {
        cpu    = 2000
        memory = 1024
      }
    }
  }
}
