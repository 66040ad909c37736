# Generated from api/oxherd_api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workers.oxherd.dev}
spec:
  group: oxherd.dev
  scope: Namespaced
  names:
    kind: Worker
    plural: workers
    singular: worker
    categories: [oxherd]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
    selectableFields:
    - {jsonPath: .spec.serverRef.name}
    additionalPrinterColumns:
    - {name: Server, type: string, jsonPath: .spec.serverRef.name, priority: 1}
    - {name: Queue, type: string, jsonPath: .status.consumes, priority: 0}
    - {name: Pods, type: integer, jsonPath: .status.readyReplicas, priority: 0}
    - {name: Wanted, type: integer, jsonPath: .status.scaling.replicas, priority: 1}
    - {name: Because, type: string, jsonPath: .status.scaling.reason, priority: 1}
    - {name: Waiting, type: integer, jsonPath: .status.queue.waiting, priority: 0}
    - {name: Active, type: integer, jsonPath: .status.queue.active, priority: 0}
    - {name: Delayed, type: integer, jsonPath: .status.queue.delayed, priority: 1}
    - {name: Completed, type: integer, jsonPath: .status.queue.completed, priority: 0}
    - {name: Failed, type: integer, jsonPath: '.status.queue[''failed'',''deadLettered'']', priority: 0}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status', priority: 0}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason', priority: 0}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp, priority: 0}
    schema:
      openAPIV3Schema:
        description: Pods that run the jobs of a queue.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: What to consume, and with what.
            required: [serverRef]
            type: object
            x-kubernetes-validations:
            - {message: set at most one of replicas and autoscaling, rule: '!(has(self.replicas) && has(self.autoscaling))'}
            - {message: 'set handler, or give the container named worker an image in template, or set scaleTargetRef',
              rule: 'has(self.handler) || has(self.scaleTargetRef) || (has(self.template) && has(self.template.spec)
                && has(self.template.spec.containers) && self.template.spec.containers.exists(c, c.name == ''worker''
                && has(c.image)))'}
            - {message: 'scaleTargetRef excludes handler and template: the target has its own pods', rule: '!has(self.scaleTargetRef)
                || !(has(self.handler) || has(self.template))'}
            - {message: 'timeout needs a handler: your own image times its jobs', rule: has(self.handler) || has(self.podPerJob)
                || !has(self.timeout)}
            - {message: 'longestJob excludes handler and podPerJob: their pods tell when they are busy', rule: '!has(self.longestJob)
                || !(has(self.handler) || has(self.podPerJob))'}
            - {message: 'maxStalls needs a handler: your own image recovers its jobs', rule: has(self.handler) ||
                !has(self.maxStalls)}
            - {message: podPerJob excludes replicas, rule: '!has(self.podPerJob) || !has(self.replicas)'}
            - {message: podPerJob excludes autoscaling, rule: '!has(self.podPerJob) || !has(self.autoscaling)'}
            - {message: podPerJob excludes scaleTargetRef, rule: '!has(self.podPerJob) || !has(self.scaleTargetRef)'}
            - {message: podPerJob excludes batch, rule: '!has(self.podPerJob) || !has(self.batch)'}
            - {message: podPerJob excludes maxStalls, rule: '!has(self.podPerJob) || !has(self.maxStalls)'}
            - {message: podPerJob excludes strategy, rule: '!has(self.podPerJob) || !has(self.strategy)'}
            - {message: 'podPerJob excludes concurrency: set podPerJob.maxPods', rule: '!has(self.podPerJob) ||
                !has(self.concurrency) || self.concurrency == 1'}
            - {message: 'scaleTargetRef excludes strategy and protectBusyPods: its pods are yours', rule: '!has(self.scaleTargetRef)
                || !(has(self.strategy) || (has(self.protectBusyPods) && self.protectBusyPods))'}
            - {message: set exactly one of queue and queues, rule: has(self.queue) != has(self.queues)}
            - {message: onFailure.queue must not be one of the Worker's own queues, rule: '!has(self.onFailure)
                || !((has(self.queue) && self.queue == self.onFailure.queue) || (has(self.queues) && self.queues.exists(q,
                q.name == self.onFailure.queue)))'}
            - {message: 'batch needs a python handler, or an http handler with ack: auto', rule: '!has(self.batch)
                || (has(self.handler) && (has(self.handler.python) || (has(self.handler.http) && self.handler.http.ack
                == ''auto'')))'}
            - {message: 'concurrency counts jobs, so it must be at least batch.size', rule: '!has(self.batch) ||
                !has(self.concurrency) || self.concurrency >= self.batch.size'}
            properties:
              serverRef:
                description: The QueueServer that holds the queue.
                required: [name]
                type: object
                properties:
                  name: {description: The name of a QueueServer in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                    type: string}
              queue: {description: The queue to take jobs from., maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$',
                type: string}
              queues:
                description: Several queues, in place of `queue`.
                items:
                  required: [name]
                  type: object
                  properties:
                    name: {description: The queue's name., maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$',
                      type: string}
                    weight: {default: 1, description: The queue's relative share of `concurrency` while the other
                        queues have jobs too., maximum: 1000, minimum: 1, type: integer}
                maxItems: 50
                minItems: 1
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              handler:
                description: What runs each job. Without it, the image that `template` gives the container `worker`
                  is the consumer, and finds its connection in variables such as `OXHERD_URL`.
                type: object
                x-kubernetes-validations:
                - {message: 'set exactly one of python, http and exec', rule: '[has(self.python), has(self.http),
                    has(self.exec)].exists_one(is_set, is_set)'}
                properties:
                  python:
                    description: Python functions.
                    type: object
                    x-kubernetes-validations:
                    - {message: set function or functions, rule: has(self.function) || has(self.functions)}
                    properties:
                      function:
                        description: '`MODULE:NAME` of the function that takes each job: `mail:send` is `send` in
                          mail.py.'
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - {message: 'must be MODULE:NAME, such as mail:send for the function send in mail.py', rule: 'self.matches(r''^[\pL\pN_]+(\.[\pL\pN_]+)*:[\pL\pN_]+(\.[\pL\pN_]+)*$'')'}
                      functions:
                        additionalProperties:
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - {message: 'must be MODULE:NAME, such as mail:send for the function send in mail.py',
                            rule: 'self.matches(r''^[\pL\pN_]+(\.[\pL\pN_]+)*:[\pL\pN_]+(\.[\pL\pN_]+)*$'')'}
                        description: A function for each job name. Other names go to `function`, or fail if there
                          is none.
                        maxProperties: 200
                        minProperties: 1
                        type: object
                      lifespan:
                        description: A generator function. The code before its `yield` runs at start-up, and the
                          rest after the drain. What it yields is `job.state`.
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - {message: 'must be MODULE:NAME, such as mail:send for the function send in mail.py', rule: 'self.matches(r''^[\pL\pN_]+(\.[\pL\pN_]+)*:[\pL\pN_]+(\.[\pL\pN_]+)*$'')'}
                      isolation:
                        default: none
                        description: '`process` runs each call in a child process, for code that needs a core or
                          may crash.'
                        enum: [none, process]
                        type: string
                      configMap: {description: 'A ConfigMap whose keys are the code''s files. Editing it replaces
                          the pods gracefully. Without it, the module must be in the image that `template` gives
                          the container `worker`.', maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                        type: string}
                  http:
                    description: A web application.
                    required: [url]
                    type: object
                    properties:
                      url:
                        description: 'Where each job is posted: usually a container that `template` adds, at `http://localhost:PORT`.'
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - {message: 'must be a URL with no password, such as http://localhost:8080/jobs', rule: 'self.matches(''^https?://[^/@]+(/|$)'')'}
                      ack:
                        default: auto
                        description: With `manual`, an answer of 202 keeps the job open until the application reports
                          its outcome or `timeout` passes. `timeout` then defaults to an hour.
                        enum: [auto, manual]
                        type: string
                  exec:
                    description: A command for each job, with its data on standard input and its result on standard
                      output.
                    required: [command]
                    type: object
                    properties:
                      command:
                        description: The program and its arguments. It must be in the image of the container `worker`.
                        items: {type: string}
                        maxItems: 1000
                        minItems: 1
                        type: array
              scaleTargetRef:
                description: A workload of yours to scale, in place of `handler` and `template`. Oxherd then creates
                  no pods.
                required: [name]
                type: object
                properties:
                  apiVersion: {default: apps/v1, description: The target's group and version., maxLength: 317, pattern: '^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$',
                    type: string}
                  kind: {default: Deployment, description: '`Deployment`, `StatefulSet`, or a kind that the chart''s
                      `scaleTargets` allows.', maxLength: 63, pattern: '^[A-Za-z][A-Za-z0-9]*$', type: string}
                  name: {description: 'Its name, in the Worker''s namespace.', maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                    type: string}
              concurrency: {description: 'How many jobs one pod runs at once. Default: 1, or `batch.size`.', maximum: 10000,
                minimum: 1, type: integer}
              batch:
                description: Hand several jobs to each call.
                required: [size]
                type: object
                properties:
                  size: {description: The most jobs in one call., maximum: 10000, minimum: 1, type: integer}
                  wait: {default: 100ms, description: How long the first job waits for the batch to fill., maxLength: 32,
                    pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
              timeout:
                description: 'How long one attempt at a job may take before it fails. Default: no limit.'
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
              drainTimeout: {default: 5m, description: 'How long a stopping pod may finish its jobs before it hands
                  them back. Sets the grace period, except with `scaleTargetRef`.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                type: string}
              longestJob:
                description: 'The longest that a job takes, for your own image or a `scaleTargetRef`. A scale-down
                  may stop a busy pod whose grace period is at least this long. Default: it stops only pods that
                  are known to be idle.'
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
              maxStalls: {description: 'How many times a job may crash its pod and still be run again. A crash counts
                  only if the job was running alone, which it does after two. Default: 1.', maximum: 100, minimum: 0,
                type: integer}
              onFailure:
                description: Add a job to another queue for each job that fails for good, with its id, name, data
                  and reason.
                required: [queue]
                type: object
                properties:
                  queue: {description: 'The queue, on the same QueueServer.', maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$',
                    type: string}
              replicas: {description: 'How many pods to run. `kubectl scale` sets it. Default: 1, or as many as
                  a `scaleTargetRef` has.', maximum: 2147483647, minimum: 0, type: integer}
              autoscaling:
                description: Scale with the queue's backlog, in place of a fixed `replicas`.
                type: object
                x-kubernetes-validations:
                - {message: minReplicas must not be above maxReplicas, rule: self.minReplicas <= self.maxReplicas}
                - {message: fallbackReplicas must be between minReplicas and maxReplicas, rule: '!has(self.fallbackReplicas)
                    || (self.minReplicas <= self.fallbackReplicas && self.fallbackReplicas <= self.maxReplicas)'}
                - {message: 'schedules[].minReplicas must not be above maxReplicas', rule: '!has(self.schedules)
                    || self.schedules.all(s, s.minReplicas <= self.maxReplicas)'}
                properties:
                  minReplicas: {default: 0, description: 'The fewest pods. With 0, the Worker has no pods while
                      its queue is empty.', maximum: 2147483647, minimum: 0, type: integer}
                  maxReplicas: {default: 10, description: The most pods., maximum: 2147483647, minimum: 1, type: integer}
                  targetWait:
                    description: 'How long a job may wait before it starts. The number of pods then follows the
                      measured rates. Default: enough pods to run every waiting job at once.'
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
                  cooldown: {description: 'How long a pod stays after it was last needed. Default: 1m. Where nothing
                      tells of running jobs, pods are removed only if you set it, and it must be longer than any
                      job.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  wakeAhead: {description: 'Start a pod this long before a delayed or scheduled job is due. Allow
                      time for pulling its image. Default: 10s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  fallbackReplicas: {description: 'How many pods to run once the queue''s counts have been unknown
                      for 15 s. Default: keep the current number.', maximum: 2147483647, minimum: 0, type: integer}
                  verify: {description: 'Start one pod of each new revision, and be Ready only once that pod has
                      been. Default: false.', type: boolean}
                  schedules:
                    description: Times with a higher minimum, such as office hours. Where several overlap, the highest
                      applies.
                    items:
                      required: [pattern, duration, minReplicas]
                      type: object
                      properties:
                        pattern: {description: 'When it begins: a cron pattern, as in a JobScheduler.', maxLength: 255,
                          minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                        timeZone: {default: UTC, description: 'The IANA time zone of `pattern`, such as `Europe/Berlin`.',
                          maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                        duration:
                          description: How long it lasts from each match.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          type: string
                          x-kubernetes-validations:
                          - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
                        minReplicas: {description: The fewest pods meanwhile., maximum: 2147483647, minimum: 0,
                          type: integer}
                    maxItems: 50
                    type: array
                  scaleUp:
                    description: A limit on how fast pods are added. The first pod, and `minReplicas`, never wait
                      for it.
                    required: [pods, per]
                    type: object
                    properties:
                      pods: {description: How many pods may be added in any one period., maximum: 2147483647, minimum: 1,
                        type: integer}
                      per:
                        description: The length of the period.
                        maxLength: 32
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                        x-kubernetes-validations:
                        - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
              podPerJob:
                description: Run each job in a Kubernetes Job of its own, in place of `replicas` and `autoscaling`.
                type: object
                properties:
                  maxPods: {default: 10, description: 'The most pods at once, pending ones included.', maximum: 500,
                    minimum: 1, type: integer}
                  startTimeout:
                    default: 15m
                    description: How long a pod may stay pending before its job goes back to the queue, with no
                      attempt spent. Allow for a new node and the image's pull.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
                  finishesAfterSigterm: {description: 'With no handler: the image exits with 0 only if its work
                      is done, even after SIGTERM. Default: false, so the job of a pod that was evicted or deleted
                      runs again whatever the exit code.', type: boolean}
                  keepFinished: {default: 1h, description: 'How long a finished Job stays, with its pod and its
                      log.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  sizes:
                    description: Resources and placement by the job's name. A job that none names gets the Worker's
                      `template`.
                    items:
                      required: [jobNames, template]
                      type: object
                      properties:
                        jobNames:
                          description: The names of the jobs that get it.
                          items: {maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                          maxItems: 100
                          minItems: 1
                          type: array
                        template:
                          description: A pod template, merged over the Worker's.
                          type: object
                          properties:
                            metadata:
                              type: object
                              properties:
                                annotations:
                                  additionalProperties: {type: string}
                                  type: object
                                labels:
                                  additionalProperties: {type: string}
                                  type: object
                            spec:
                              type: object
                              properties:
                                activeDeadlineSeconds: {type: integer}
                                affinity:
                                  type: object
                                  properties:
                                    nodeAffinity:
                                      type: object
                                      properties:
                                        preferredDuringSchedulingIgnoredDuringExecution:
                                          items:
                                            required: [preference, weight]
                                            type: object
                                            properties:
                                              preference:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchFields:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                              weight: {type: integer}
                                          type: array
                                        requiredDuringSchedulingIgnoredDuringExecution:
                                          required: [nodeSelectorTerms]
                                          type: object
                                          properties:
                                            nodeSelectorTerms:
                                              items:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchFields:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                              type: array
                                    podAffinity:
                                      type: object
                                      properties:
                                        preferredDuringSchedulingIgnoredDuringExecution:
                                          items:
                                            required: [podAffinityTerm, weight]
                                            type: object
                                            properties:
                                              podAffinityTerm:
                                                required: [topologyKey]
                                                type: object
                                                properties:
                                                  labelSelector:
                                                    type: object
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          required: [key, operator]
                                                          type: object
                                                          properties:
                                                            key: {type: string}
                                                            operator: {type: string}
                                                            values:
                                                              items: {type: string}
                                                              type: array
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties: {type: string}
                                                        type: object
                                                  matchLabelKeys:
                                                    items: {type: string}
                                                    type: array
                                                  mismatchLabelKeys:
                                                    items: {type: string}
                                                    type: array
                                                  namespaceSelector:
                                                    type: object
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          required: [key, operator]
                                                          type: object
                                                          properties:
                                                            key: {type: string}
                                                            operator: {type: string}
                                                            values:
                                                              items: {type: string}
                                                              type: array
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties: {type: string}
                                                        type: object
                                                  namespaces:
                                                    items: {type: string}
                                                    type: array
                                                  topologyKey: {type: string}
                                              weight: {type: integer}
                                          type: array
                                        requiredDuringSchedulingIgnoredDuringExecution:
                                          items:
                                            required: [topologyKey]
                                            type: object
                                            properties:
                                              labelSelector:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties: {type: string}
                                                    type: object
                                              matchLabelKeys:
                                                items: {type: string}
                                                type: array
                                              mismatchLabelKeys:
                                                items: {type: string}
                                                type: array
                                              namespaceSelector:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties: {type: string}
                                                    type: object
                                              namespaces:
                                                items: {type: string}
                                                type: array
                                              topologyKey: {type: string}
                                          type: array
                                    podAntiAffinity:
                                      type: object
                                      properties:
                                        preferredDuringSchedulingIgnoredDuringExecution:
                                          items:
                                            required: [podAffinityTerm, weight]
                                            type: object
                                            properties:
                                              podAffinityTerm:
                                                required: [topologyKey]
                                                type: object
                                                properties:
                                                  labelSelector:
                                                    type: object
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          required: [key, operator]
                                                          type: object
                                                          properties:
                                                            key: {type: string}
                                                            operator: {type: string}
                                                            values:
                                                              items: {type: string}
                                                              type: array
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties: {type: string}
                                                        type: object
                                                  matchLabelKeys:
                                                    items: {type: string}
                                                    type: array
                                                  mismatchLabelKeys:
                                                    items: {type: string}
                                                    type: array
                                                  namespaceSelector:
                                                    type: object
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          required: [key, operator]
                                                          type: object
                                                          properties:
                                                            key: {type: string}
                                                            operator: {type: string}
                                                            values:
                                                              items: {type: string}
                                                              type: array
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties: {type: string}
                                                        type: object
                                                  namespaces:
                                                    items: {type: string}
                                                    type: array
                                                  topologyKey: {type: string}
                                              weight: {type: integer}
                                          type: array
                                        requiredDuringSchedulingIgnoredDuringExecution:
                                          items:
                                            required: [topologyKey]
                                            type: object
                                            properties:
                                              labelSelector:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties: {type: string}
                                                    type: object
                                              matchLabelKeys:
                                                items: {type: string}
                                                type: array
                                              mismatchLabelKeys:
                                                items: {type: string}
                                                type: array
                                              namespaceSelector:
                                                type: object
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      required: [key, operator]
                                                      type: object
                                                      properties:
                                                        key: {type: string}
                                                        operator: {type: string}
                                                        values:
                                                          items: {type: string}
                                                          type: array
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties: {type: string}
                                                    type: object
                                              namespaces:
                                                items: {type: string}
                                                type: array
                                              topologyKey: {type: string}
                                          type: array
                                automountServiceAccountToken: {type: boolean}
                                containers:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      args:
                                        items: {type: string}
                                        type: array
                                      command:
                                        items: {type: string}
                                        type: array
                                      env:
                                        items:
                                          required: [name]
                                          type: object
                                          properties:
                                            name: {type: string}
                                            value: {type: string}
                                            valueFrom:
                                              type: object
                                              properties:
                                                configMapKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                fieldRef:
                                                  required: [fieldPath]
                                                  type: object
                                                  properties:
                                                    apiVersion: {type: string}
                                                    fieldPath: {type: string}
                                                fileKeyRef:
                                                  required: [key, path, volumeName]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    optional: {type: boolean}
                                                    path: {type: string}
                                                    volumeName: {type: string}
                                                resourceFieldRef:
                                                  required: [resource]
                                                  type: object
                                                  properties:
                                                    containerName: {type: string}
                                                    divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                    resource: {type: string}
                                                secretKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                        type: array
                                      envFrom:
                                        items:
                                          type: object
                                          properties:
                                            configMapRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                            prefix: {type: string}
                                            secretRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                        type: array
                                      image: {type: string}
                                      imagePullPolicy: {type: string}
                                      lifecycle:
                                        type: object
                                        properties:
                                          postStart:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          preStop:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          stopSignal: {type: string}
                                      livenessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      name: {type: string}
                                      ports:
                                        items:
                                          required: [containerPort]
                                          type: object
                                          properties:
                                            containerPort: {type: integer}
                                            hostIP: {type: string}
                                            hostPort: {type: integer}
                                            name: {type: string}
                                            protocol: {type: string}
                                        type: array
                                      readinessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      resizePolicy:
                                        items:
                                          required: [resourceName, restartPolicy]
                                          type: object
                                          properties:
                                            resourceName: {type: string}
                                            restartPolicy: {type: string}
                                        type: array
                                      resources:
                                        type: object
                                        properties:
                                          claims:
                                            items:
                                              required: [name]
                                              type: object
                                              properties:
                                                name: {type: string}
                                                request: {type: string}
                                            type: array
                                          limits:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                          requests:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                      restartPolicy: {type: string}
                                      restartPolicyRules:
                                        items:
                                          required: [action]
                                          type: object
                                          properties:
                                            action: {type: string}
                                            exitCodes:
                                              required: [operator]
                                              type: object
                                              properties:
                                                operator: {type: string}
                                                values:
                                                  items: {type: integer}
                                                  type: array
                                        type: array
                                      securityContext:
                                        type: object
                                        properties:
                                          allowPrivilegeEscalation: {type: boolean}
                                          appArmorProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          capabilities:
                                            type: object
                                            properties:
                                              add:
                                                items: {type: string}
                                                type: array
                                              drop:
                                                items: {type: string}
                                                type: array
                                          privileged: {type: boolean}
                                          procMount: {type: string}
                                          readOnlyRootFilesystem: {type: boolean}
                                          runAsGroup: {type: integer}
                                          runAsNonRoot: {type: boolean}
                                          runAsUser: {type: integer}
                                          seLinuxOptions:
                                            type: object
                                            properties:
                                              level: {type: string}
                                              role: {type: string}
                                              type: {type: string}
                                              user: {type: string}
                                          seccompProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          windowsOptions:
                                            type: object
                                            properties:
                                              gmsaCredentialSpec: {type: string}
                                              gmsaCredentialSpecName: {type: string}
                                              hostProcess: {type: boolean}
                                              runAsUserName: {type: string}
                                      startupProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      stdin: {type: boolean}
                                      stdinOnce: {type: boolean}
                                      terminationMessagePath: {type: string}
                                      terminationMessagePolicy: {type: string}
                                      tty: {type: boolean}
                                      volumeDevices:
                                        items:
                                          required: [devicePath, name]
                                          type: object
                                          properties:
                                            devicePath: {type: string}
                                            name: {type: string}
                                        type: array
                                      volumeMounts:
                                        items:
                                          required: [mountPath, name]
                                          type: object
                                          properties:
                                            bindMountOptions:
                                              items: {type: string}
                                              type: array
                                            mountPath: {type: string}
                                            mountPropagation: {type: string}
                                            name: {type: string}
                                            readOnly: {type: boolean}
                                            recursiveReadOnly: {type: string}
                                            subPath: {type: string}
                                            subPathExpr: {type: string}
                                        type: array
                                      workingDir: {type: string}
                                  type: array
                                dnsConfig:
                                  type: object
                                  properties:
                                    nameservers:
                                      items: {type: string}
                                      type: array
                                    options:
                                      items:
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    searches:
                                      items: {type: string}
                                      type: array
                                dnsPolicy: {type: string}
                                enableServiceLinks: {type: boolean}
                                ephemeralContainers:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      args:
                                        items: {type: string}
                                        type: array
                                      command:
                                        items: {type: string}
                                        type: array
                                      env:
                                        items:
                                          required: [name]
                                          type: object
                                          properties:
                                            name: {type: string}
                                            value: {type: string}
                                            valueFrom:
                                              type: object
                                              properties:
                                                configMapKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                fieldRef:
                                                  required: [fieldPath]
                                                  type: object
                                                  properties:
                                                    apiVersion: {type: string}
                                                    fieldPath: {type: string}
                                                fileKeyRef:
                                                  required: [key, path, volumeName]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    optional: {type: boolean}
                                                    path: {type: string}
                                                    volumeName: {type: string}
                                                resourceFieldRef:
                                                  required: [resource]
                                                  type: object
                                                  properties:
                                                    containerName: {type: string}
                                                    divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                    resource: {type: string}
                                                secretKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                        type: array
                                      envFrom:
                                        items:
                                          type: object
                                          properties:
                                            configMapRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                            prefix: {type: string}
                                            secretRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                        type: array
                                      image: {type: string}
                                      imagePullPolicy: {type: string}
                                      lifecycle:
                                        type: object
                                        properties:
                                          postStart:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          preStop:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          stopSignal: {type: string}
                                      livenessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      name: {type: string}
                                      ports:
                                        items:
                                          required: [containerPort]
                                          type: object
                                          properties:
                                            containerPort: {type: integer}
                                            hostIP: {type: string}
                                            hostPort: {type: integer}
                                            name: {type: string}
                                            protocol: {type: string}
                                        type: array
                                      readinessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      resizePolicy:
                                        items:
                                          required: [resourceName, restartPolicy]
                                          type: object
                                          properties:
                                            resourceName: {type: string}
                                            restartPolicy: {type: string}
                                        type: array
                                      resources:
                                        type: object
                                        properties:
                                          claims:
                                            items:
                                              required: [name]
                                              type: object
                                              properties:
                                                name: {type: string}
                                                request: {type: string}
                                            type: array
                                          limits:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                          requests:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                      restartPolicy: {type: string}
                                      restartPolicyRules:
                                        items:
                                          required: [action]
                                          type: object
                                          properties:
                                            action: {type: string}
                                            exitCodes:
                                              required: [operator]
                                              type: object
                                              properties:
                                                operator: {type: string}
                                                values:
                                                  items: {type: integer}
                                                  type: array
                                        type: array
                                      securityContext:
                                        type: object
                                        properties:
                                          allowPrivilegeEscalation: {type: boolean}
                                          appArmorProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          capabilities:
                                            type: object
                                            properties:
                                              add:
                                                items: {type: string}
                                                type: array
                                              drop:
                                                items: {type: string}
                                                type: array
                                          privileged: {type: boolean}
                                          procMount: {type: string}
                                          readOnlyRootFilesystem: {type: boolean}
                                          runAsGroup: {type: integer}
                                          runAsNonRoot: {type: boolean}
                                          runAsUser: {type: integer}
                                          seLinuxOptions:
                                            type: object
                                            properties:
                                              level: {type: string}
                                              role: {type: string}
                                              type: {type: string}
                                              user: {type: string}
                                          seccompProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          windowsOptions:
                                            type: object
                                            properties:
                                              gmsaCredentialSpec: {type: string}
                                              gmsaCredentialSpecName: {type: string}
                                              hostProcess: {type: boolean}
                                              runAsUserName: {type: string}
                                      startupProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      stdin: {type: boolean}
                                      stdinOnce: {type: boolean}
                                      targetContainerName: {type: string}
                                      terminationMessagePath: {type: string}
                                      terminationMessagePolicy: {type: string}
                                      tty: {type: boolean}
                                      volumeDevices:
                                        items:
                                          required: [devicePath, name]
                                          type: object
                                          properties:
                                            devicePath: {type: string}
                                            name: {type: string}
                                        type: array
                                      volumeMounts:
                                        items:
                                          required: [mountPath, name]
                                          type: object
                                          properties:
                                            bindMountOptions:
                                              items: {type: string}
                                              type: array
                                            mountPath: {type: string}
                                            mountPropagation: {type: string}
                                            name: {type: string}
                                            readOnly: {type: boolean}
                                            recursiveReadOnly: {type: string}
                                            subPath: {type: string}
                                            subPathExpr: {type: string}
                                        type: array
                                      workingDir: {type: string}
                                  type: array
                                evictionResponders:
                                  items:
                                    required: [name, priority]
                                    type: object
                                    properties:
                                      name: {type: string}
                                      priority: {type: integer}
                                  type: array
                                hostAliases:
                                  items:
                                    required: [ip]
                                    type: object
                                    properties:
                                      hostnames:
                                        items: {type: string}
                                        type: array
                                      ip: {type: string}
                                  type: array
                                hostIPC: {type: boolean}
                                hostNetwork: {type: boolean}
                                hostPID: {type: boolean}
                                hostUsers: {type: boolean}
                                hostname: {type: string}
                                hostnameOverride: {type: string}
                                imagePullSecrets:
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                  type: array
                                initContainers:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      args:
                                        items: {type: string}
                                        type: array
                                      command:
                                        items: {type: string}
                                        type: array
                                      env:
                                        items:
                                          required: [name]
                                          type: object
                                          properties:
                                            name: {type: string}
                                            value: {type: string}
                                            valueFrom:
                                              type: object
                                              properties:
                                                configMapKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                fieldRef:
                                                  required: [fieldPath]
                                                  type: object
                                                  properties:
                                                    apiVersion: {type: string}
                                                    fieldPath: {type: string}
                                                fileKeyRef:
                                                  required: [key, path, volumeName]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    optional: {type: boolean}
                                                    path: {type: string}
                                                    volumeName: {type: string}
                                                resourceFieldRef:
                                                  required: [resource]
                                                  type: object
                                                  properties:
                                                    containerName: {type: string}
                                                    divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                    resource: {type: string}
                                                secretKeyRef:
                                                  required: [key]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                        type: array
                                      envFrom:
                                        items:
                                          type: object
                                          properties:
                                            configMapRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                            prefix: {type: string}
                                            secretRef:
                                              type: object
                                              properties:
                                                name: {type: string}
                                                optional: {type: boolean}
                                        type: array
                                      image: {type: string}
                                      imagePullPolicy: {type: string}
                                      lifecycle:
                                        type: object
                                        properties:
                                          postStart:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          preStop:
                                            type: object
                                            properties:
                                              exec:
                                                type: object
                                                properties:
                                                  command:
                                                    items: {type: string}
                                                    type: array
                                              httpGet:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  httpHeaders:
                                                    items:
                                                      required: [name, value]
                                                      type: object
                                                      properties:
                                                        name: {type: string}
                                                        value: {type: string}
                                                    type: array
                                                  path: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                                  protocol: {type: string}
                                                  scheme: {type: string}
                                              sleep:
                                                required: [seconds]
                                                type: object
                                                properties:
                                                  seconds: {type: integer}
                                              tcpSocket:
                                                required: [port]
                                                type: object
                                                properties:
                                                  host: {type: string}
                                                  port: {x-kubernetes-int-or-string: true}
                                          stopSignal: {type: string}
                                      livenessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      name: {type: string}
                                      ports:
                                        items:
                                          required: [containerPort]
                                          type: object
                                          properties:
                                            containerPort: {type: integer}
                                            hostIP: {type: string}
                                            hostPort: {type: integer}
                                            name: {type: string}
                                            protocol: {type: string}
                                        type: array
                                      readinessProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      resizePolicy:
                                        items:
                                          required: [resourceName, restartPolicy]
                                          type: object
                                          properties:
                                            resourceName: {type: string}
                                            restartPolicy: {type: string}
                                        type: array
                                      resources:
                                        type: object
                                        properties:
                                          claims:
                                            items:
                                              required: [name]
                                              type: object
                                              properties:
                                                name: {type: string}
                                                request: {type: string}
                                            type: array
                                          limits:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                          requests:
                                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                            type: object
                                      restartPolicy: {type: string}
                                      restartPolicyRules:
                                        items:
                                          required: [action]
                                          type: object
                                          properties:
                                            action: {type: string}
                                            exitCodes:
                                              required: [operator]
                                              type: object
                                              properties:
                                                operator: {type: string}
                                                values:
                                                  items: {type: integer}
                                                  type: array
                                        type: array
                                      securityContext:
                                        type: object
                                        properties:
                                          allowPrivilegeEscalation: {type: boolean}
                                          appArmorProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          capabilities:
                                            type: object
                                            properties:
                                              add:
                                                items: {type: string}
                                                type: array
                                              drop:
                                                items: {type: string}
                                                type: array
                                          privileged: {type: boolean}
                                          procMount: {type: string}
                                          readOnlyRootFilesystem: {type: boolean}
                                          runAsGroup: {type: integer}
                                          runAsNonRoot: {type: boolean}
                                          runAsUser: {type: integer}
                                          seLinuxOptions:
                                            type: object
                                            properties:
                                              level: {type: string}
                                              role: {type: string}
                                              type: {type: string}
                                              user: {type: string}
                                          seccompProfile:
                                            required: [type]
                                            type: object
                                            properties:
                                              localhostProfile: {type: string}
                                              type: {type: string}
                                          windowsOptions:
                                            type: object
                                            properties:
                                              gmsaCredentialSpec: {type: string}
                                              gmsaCredentialSpecName: {type: string}
                                              hostProcess: {type: boolean}
                                              runAsUserName: {type: string}
                                      startupProbe:
                                        type: object
                                        properties:
                                          exec:
                                            type: object
                                            properties:
                                              command:
                                                items: {type: string}
                                                type: array
                                          failureThreshold: {type: integer}
                                          grpc:
                                            required: [port]
                                            type: object
                                            properties:
                                              mode: {type: string}
                                              port: {type: integer}
                                              service: {type: string}
                                          httpGet:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              httpHeaders:
                                                items:
                                                  required: [name, value]
                                                  type: object
                                                  properties:
                                                    name: {type: string}
                                                    value: {type: string}
                                                type: array
                                              path: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                              protocol: {type: string}
                                              scheme: {type: string}
                                          initialDelaySeconds: {type: integer}
                                          periodSeconds: {type: integer}
                                          successThreshold: {type: integer}
                                          tcpSocket:
                                            required: [port]
                                            type: object
                                            properties:
                                              host: {type: string}
                                              port: {x-kubernetes-int-or-string: true}
                                          terminationGracePeriodSeconds: {type: integer}
                                          timeoutSeconds: {type: integer}
                                      stdin: {type: boolean}
                                      stdinOnce: {type: boolean}
                                      terminationMessagePath: {type: string}
                                      terminationMessagePolicy: {type: string}
                                      tty: {type: boolean}
                                      volumeDevices:
                                        items:
                                          required: [devicePath, name]
                                          type: object
                                          properties:
                                            devicePath: {type: string}
                                            name: {type: string}
                                        type: array
                                      volumeMounts:
                                        items:
                                          required: [mountPath, name]
                                          type: object
                                          properties:
                                            bindMountOptions:
                                              items: {type: string}
                                              type: array
                                            mountPath: {type: string}
                                            mountPropagation: {type: string}
                                            name: {type: string}
                                            readOnly: {type: boolean}
                                            recursiveReadOnly: {type: string}
                                            subPath: {type: string}
                                            subPathExpr: {type: string}
                                        type: array
                                      workingDir: {type: string}
                                  type: array
                                nodeName: {type: string}
                                nodeSelector:
                                  additionalProperties: {type: string}
                                  type: object
                                os:
                                  required: [name]
                                  type: object
                                  properties:
                                    name: {type: string}
                                overhead:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                                preemptionPolicy: {type: string}
                                priority: {type: integer}
                                priorityClassName: {type: string}
                                readinessGates:
                                  items:
                                    required: [conditionType]
                                    type: object
                                    properties:
                                      conditionType: {type: string}
                                  type: array
                                resourceClaims:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      name: {type: string}
                                      resourceClaimName: {type: string}
                                      resourceClaimTemplateName: {type: string}
                                  type: array
                                resources:
                                  type: object
                                  properties:
                                    claims:
                                      items:
                                        required: [name]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          request: {type: string}
                                      type: array
                                    limits:
                                      additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                      type: object
                                    requests:
                                      additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                      type: object
                                restartPolicy: {type: string}
                                runtimeClassName: {type: string}
                                schedulerName: {type: string}
                                schedulingGates:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      name: {type: string}
                                  type: array
                                schedulingGroup:
                                  type: object
                                  properties:
                                    podGroupName: {type: string}
                                securityContext:
                                  type: object
                                  properties:
                                    appArmorProfile:
                                      required: [type]
                                      type: object
                                      properties:
                                        localhostProfile: {type: string}
                                        type: {type: string}
                                    fsGroup: {type: integer}
                                    fsGroupChangePolicy: {type: string}
                                    runAsGroup: {type: integer}
                                    runAsNonRoot: {type: boolean}
                                    runAsUser: {type: integer}
                                    seLinuxChangePolicy: {type: string}
                                    seLinuxOptions:
                                      type: object
                                      properties:
                                        level: {type: string}
                                        role: {type: string}
                                        type: {type: string}
                                        user: {type: string}
                                    seccompProfile:
                                      required: [type]
                                      type: object
                                      properties:
                                        localhostProfile: {type: string}
                                        type: {type: string}
                                    supplementalGroups:
                                      items: {type: integer}
                                      type: array
                                    supplementalGroupsPolicy: {type: string}
                                    sysctls:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    windowsOptions:
                                      type: object
                                      properties:
                                        gmsaCredentialSpec: {type: string}
                                        gmsaCredentialSpecName: {type: string}
                                        hostProcess: {type: boolean}
                                        runAsUserName: {type: string}
                                serviceAccount: {type: string}
                                serviceAccountName: {type: string}
                                setHostnameAsFQDN: {type: boolean}
                                shareProcessNamespace: {type: boolean}
                                subdomain: {type: string}
                                terminationGracePeriodSeconds: {type: integer}
                                tolerations:
                                  items:
                                    type: object
                                    properties:
                                      effect: {type: string}
                                      key: {type: string}
                                      operator: {type: string}
                                      tolerationSeconds: {type: integer}
                                      value: {type: string}
                                  type: array
                                topologySpreadConstraints:
                                  items:
                                    required: [maxSkew, topologyKey, whenUnsatisfiable]
                                    type: object
                                    properties:
                                      labelSelector:
                                        type: object
                                        properties:
                                          matchExpressions:
                                            items:
                                              required: [key, operator]
                                              type: object
                                              properties:
                                                key: {type: string}
                                                operator: {type: string}
                                                values:
                                                  items: {type: string}
                                                  type: array
                                            type: array
                                          matchLabels:
                                            additionalProperties: {type: string}
                                            type: object
                                      matchLabelKeys:
                                        items: {type: string}
                                        type: array
                                      maxSkew: {type: integer}
                                      minDomains: {type: integer}
                                      nodeAffinityPolicy: {type: string}
                                      nodeTaintsPolicy: {type: string}
                                      topologyKey: {type: string}
                                      whenUnsatisfiable: {type: string}
                                  type: array
                                volumes:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      awsElasticBlockStore:
                                        required: [volumeID]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          partition: {type: integer}
                                          readOnly: {type: boolean}
                                          volumeID: {type: string}
                                      azureDisk:
                                        required: [diskName, diskURI]
                                        type: object
                                        properties:
                                          cachingMode: {type: string}
                                          diskName: {type: string}
                                          diskURI: {type: string}
                                          fsType: {type: string}
                                          kind: {type: string}
                                          readOnly: {type: boolean}
                                      azureFile:
                                        required: [secretName, shareName]
                                        type: object
                                        properties:
                                          readOnly: {type: boolean}
                                          secretName: {type: string}
                                          shareName: {type: string}
                                      cephfs:
                                        required: [monitors]
                                        type: object
                                        properties:
                                          monitors:
                                            items: {type: string}
                                            type: array
                                          path: {type: string}
                                          readOnly: {type: boolean}
                                          secretFile: {type: string}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          user: {type: string}
                                      cinder:
                                        required: [volumeID]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          volumeID: {type: string}
                                      configMap:
                                        type: object
                                        properties:
                                          defaultMode: {type: integer}
                                          defaultUser: {type: integer}
                                          items:
                                            items:
                                              required: [key, path]
                                              type: object
                                              properties:
                                                key: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                user: {type: integer}
                                            type: array
                                          name: {type: string}
                                          optional: {type: boolean}
                                      csi:
                                        required: [driver]
                                        type: object
                                        properties:
                                          driver: {type: string}
                                          fsType: {type: string}
                                          nodePublishSecretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          readOnly: {type: boolean}
                                          volumeAttributes:
                                            additionalProperties: {type: string}
                                            type: object
                                      downwardAPI:
                                        type: object
                                        properties:
                                          defaultMode: {type: integer}
                                          defaultUser: {type: integer}
                                          items:
                                            items:
                                              required: [path]
                                              type: object
                                              properties:
                                                fieldRef:
                                                  required: [fieldPath]
                                                  type: object
                                                  properties:
                                                    apiVersion: {type: string}
                                                    fieldPath: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                resourceFieldRef:
                                                  required: [resource]
                                                  type: object
                                                  properties:
                                                    containerName: {type: string}
                                                    divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                    resource: {type: string}
                                                user: {type: integer}
                                            type: array
                                      emptyDir:
                                        type: object
                                        properties:
                                          medium: {type: string}
                                          mode: {type: integer}
                                          sizeLimit: {x-kubernetes-preserve-unknown-fields: true}
                                      ephemeral:
                                        type: object
                                        properties:
                                          volumeClaimTemplate:
                                            required: [spec]
                                            type: object
                                            properties:
                                              metadata:
                                                type: object
                                                properties:
                                                  annotations:
                                                    additionalProperties: {type: string}
                                                    type: object
                                                  labels:
                                                    additionalProperties: {type: string}
                                                    type: object
                                              spec:
                                                type: object
                                                properties:
                                                  accessModes:
                                                    items: {type: string}
                                                    type: array
                                                  dataSource:
                                                    required: [kind, name]
                                                    type: object
                                                    properties:
                                                      apiGroup: {type: string}
                                                      kind: {type: string}
                                                      name: {type: string}
                                                  dataSourceRef:
                                                    required: [kind, name]
                                                    type: object
                                                    properties:
                                                      apiGroup: {type: string}
                                                      kind: {type: string}
                                                      name: {type: string}
                                                      namespace: {type: string}
                                                  resources:
                                                    type: object
                                                    properties:
                                                      limits:
                                                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                                        type: object
                                                      requests:
                                                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                                        type: object
                                                  selector:
                                                    type: object
                                                    properties:
                                                      matchExpressions:
                                                        items:
                                                          required: [key, operator]
                                                          type: object
                                                          properties:
                                                            key: {type: string}
                                                            operator: {type: string}
                                                            values:
                                                              items: {type: string}
                                                              type: array
                                                        type: array
                                                      matchLabels:
                                                        additionalProperties: {type: string}
                                                        type: object
                                                  storageClassName: {type: string}
                                                  volumeAttributesClassName: {type: string}
                                                  volumeMode: {type: string}
                                                  volumeName: {type: string}
                                      fc:
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          lun: {type: integer}
                                          readOnly: {type: boolean}
                                          targetWWNs:
                                            items: {type: string}
                                            type: array
                                          wwids:
                                            items: {type: string}
                                            type: array
                                      flexVolume:
                                        required: [driver]
                                        type: object
                                        properties:
                                          driver: {type: string}
                                          fsType: {type: string}
                                          options:
                                            additionalProperties: {type: string}
                                            type: object
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                      flocker:
                                        type: object
                                        properties:
                                          datasetName: {type: string}
                                          datasetUUID: {type: string}
                                      gcePersistentDisk:
                                        required: [pdName]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          partition: {type: integer}
                                          pdName: {type: string}
                                          readOnly: {type: boolean}
                                      gitRepo:
                                        required: [repository]
                                        type: object
                                        properties:
                                          directory: {type: string}
                                          repository: {type: string}
                                          revision: {type: string}
                                      glusterfs:
                                        required: [endpoints, path]
                                        type: object
                                        properties:
                                          endpoints: {type: string}
                                          path: {type: string}
                                          readOnly: {type: boolean}
                                      hostPath:
                                        required: [path]
                                        type: object
                                        properties:
                                          path: {type: string}
                                          type: {type: string}
                                      image:
                                        type: object
                                        properties:
                                          pullPolicy: {type: string}
                                          reference: {type: string}
                                      iscsi:
                                        required: [iqn, lun, targetPortal]
                                        type: object
                                        properties:
                                          chapAuthDiscovery: {type: boolean}
                                          chapAuthSession: {type: boolean}
                                          fsType: {type: string}
                                          initiatorName: {type: string}
                                          iqn: {type: string}
                                          iscsiInterface: {type: string}
                                          lun: {type: integer}
                                          portals:
                                            items: {type: string}
                                            type: array
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          targetPortal: {type: string}
                                      name: {type: string}
                                      nfs:
                                        required: [path, server]
                                        type: object
                                        properties:
                                          path: {type: string}
                                          readOnly: {type: boolean}
                                          server: {type: string}
                                      persistentVolumeClaim:
                                        required: [claimName]
                                        type: object
                                        properties:
                                          claimName: {type: string}
                                          readOnly: {type: boolean}
                                      photonPersistentDisk:
                                        required: [pdID]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          pdID: {type: string}
                                      portworxVolume:
                                        required: [volumeID]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          readOnly: {type: boolean}
                                          volumeID: {type: string}
                                      projected:
                                        type: object
                                        properties:
                                          defaultMode: {type: integer}
                                          defaultUser: {type: integer}
                                          sources:
                                            items:
                                              type: object
                                              properties:
                                                clusterTrustBundle:
                                                  required: [path]
                                                  type: object
                                                  properties:
                                                    labelSelector:
                                                      type: object
                                                      properties:
                                                        matchExpressions:
                                                          items:
                                                            required: [key, operator]
                                                            type: object
                                                            properties:
                                                              key: {type: string}
                                                              operator: {type: string}
                                                              values:
                                                                items: {type: string}
                                                                type: array
                                                          type: array
                                                        matchLabels:
                                                          additionalProperties: {type: string}
                                                          type: object
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                    path: {type: string}
                                                    signerName: {type: string}
                                                    user: {type: integer}
                                                configMap:
                                                  type: object
                                                  properties:
                                                    items:
                                                      items:
                                                        required: [key, path]
                                                        type: object
                                                        properties:
                                                          key: {type: string}
                                                          mode: {type: integer}
                                                          path: {type: string}
                                                          user: {type: integer}
                                                      type: array
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                downwardAPI:
                                                  type: object
                                                  properties:
                                                    items:
                                                      items:
                                                        required: [path]
                                                        type: object
                                                        properties:
                                                          fieldRef:
                                                            required: [fieldPath]
                                                            type: object
                                                            properties:
                                                              apiVersion: {type: string}
                                                              fieldPath: {type: string}
                                                          mode: {type: integer}
                                                          path: {type: string}
                                                          resourceFieldRef:
                                                            required: [resource]
                                                            type: object
                                                            properties:
                                                              containerName: {type: string}
                                                              divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                              resource: {type: string}
                                                          user: {type: integer}
                                                      type: array
                                                podCertificate:
                                                  required: [keyType, signerName]
                                                  type: object
                                                  properties:
                                                    certificateChainPath: {type: string}
                                                    credentialBundlePath: {type: string}
                                                    keyPath: {type: string}
                                                    keyType: {type: string}
                                                    maxExpirationSeconds: {type: integer}
                                                    signerName: {type: string}
                                                    user: {type: integer}
                                                    userAnnotations:
                                                      additionalProperties: {type: string}
                                                      type: object
                                                secret:
                                                  type: object
                                                  properties:
                                                    items:
                                                      items:
                                                        required: [key, path]
                                                        type: object
                                                        properties:
                                                          key: {type: string}
                                                          mode: {type: integer}
                                                          path: {type: string}
                                                          user: {type: integer}
                                                      type: array
                                                    name: {type: string}
                                                    optional: {type: boolean}
                                                serviceAccountToken:
                                                  required: [path]
                                                  type: object
                                                  properties:
                                                    audience: {type: string}
                                                    expirationSeconds: {type: integer}
                                                    path: {type: string}
                                                    user: {type: integer}
                                            type: array
                                      quobyte:
                                        required: [registry, volume]
                                        type: object
                                        properties:
                                          group: {type: string}
                                          readOnly: {type: boolean}
                                          registry: {type: string}
                                          tenant: {type: string}
                                          user: {type: string}
                                          volume: {type: string}
                                      rbd:
                                        required: [image, monitors]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          image: {type: string}
                                          keyring: {type: string}
                                          monitors:
                                            items: {type: string}
                                            type: array
                                          pool: {type: string}
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          user: {type: string}
                                      scaleIO:
                                        required: [gateway, secretRef, system]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          gateway: {type: string}
                                          protectionDomain: {type: string}
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          sslEnabled: {type: boolean}
                                          storageMode: {type: string}
                                          storagePool: {type: string}
                                          system: {type: string}
                                          volumeName: {type: string}
                                      secret:
                                        type: object
                                        properties:
                                          defaultMode: {type: integer}
                                          defaultUser: {type: integer}
                                          items:
                                            items:
                                              required: [key, path]
                                              type: object
                                              properties:
                                                key: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                user: {type: integer}
                                            type: array
                                          optional: {type: boolean}
                                          secretName: {type: string}
                                      storageos:
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          readOnly: {type: boolean}
                                          secretRef:
                                            type: object
                                            properties:
                                              name: {type: string}
                                          volumeName: {type: string}
                                          volumeNamespace: {type: string}
                                      vsphereVolume:
                                        required: [volumePath]
                                        type: object
                                        properties:
                                          fsType: {type: string}
                                          storagePolicyID: {type: string}
                                          storagePolicyName: {type: string}
                                          volumePath: {type: string}
                                  type: array
                    maxItems: 50
                    type: array
              strategy:
                description: 'How a rollout replaces the pods, as in a Deployment. `maxSurge: 0` frees a GPU for
                  the new pod.'
                type: object
                x-kubernetes-validations:
                - {message: maxSurge and maxUnavailable cannot both be 0, rule: '!has(self.maxSurge) || !has(self.maxUnavailable)
                    || !(string(self.maxSurge) in [''0'', ''0%''] && string(self.maxUnavailable) in [''0'', ''0%''])'}
                properties:
                  maxSurge:
                    description: 'How many pods a rollout may add, as a number or a percentage. Default: 25%.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - {message: 'must be a number of pods, or a percentage such as 25%', rule: 'type(self) == int
                        ? self >= 0 : self.matches(''^[0-9]{1,3}%$'')'}
                  maxUnavailable:
                    description: 'How many pods it may stop before their successors are ready. Default: 0, or 1
                      if `maxSurge` is 0.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - {message: 'must be a number of pods, or a percentage such as 25%', rule: 'type(self) == int
                        ? self >= 0 : self.matches(''^[0-9]{1,3}%$'')'}
              protectBusyPods: {description: 'Refuse the eviction of a pod while it runs a job. A pod on a cordoned
                  node takes no new jobs. Default: false.', type: boolean}
              suspend: {default: false, description: 'Drain to zero pods, and stay there. With `podPerJob`, take
                  no more jobs.', type: boolean}
              template:
                description: A pod template, merged over Oxherd's. The container `worker` is the consumer.
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      annotations:
                        additionalProperties: {type: string}
                        type: object
                      labels:
                        additionalProperties: {type: string}
                        type: object
                  spec:
                    type: object
                    properties:
                      activeDeadlineSeconds: {type: integer}
                      affinity:
                        type: object
                        properties:
                          nodeAffinity:
                            type: object
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  required: [preference, weight]
                                  type: object
                                  properties:
                                    preference:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchFields:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                    weight: {type: integer}
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                required: [nodeSelectorTerms]
                                type: object
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchFields:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                    type: array
                          podAffinity:
                            type: object
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  required: [podAffinityTerm, weight]
                                  type: object
                                  properties:
                                    podAffinityTerm:
                                      required: [topologyKey]
                                      type: object
                                      properties:
                                        labelSelector:
                                          type: object
                                          properties:
                                            matchExpressions:
                                              items:
                                                required: [key, operator]
                                                type: object
                                                properties:
                                                  key: {type: string}
                                                  operator: {type: string}
                                                  values:
                                                    items: {type: string}
                                                    type: array
                                              type: array
                                            matchLabels:
                                              additionalProperties: {type: string}
                                              type: object
                                        matchLabelKeys:
                                          items: {type: string}
                                          type: array
                                        mismatchLabelKeys:
                                          items: {type: string}
                                          type: array
                                        namespaceSelector:
                                          type: object
                                          properties:
                                            matchExpressions:
                                              items:
                                                required: [key, operator]
                                                type: object
                                                properties:
                                                  key: {type: string}
                                                  operator: {type: string}
                                                  values:
                                                    items: {type: string}
                                                    type: array
                                              type: array
                                            matchLabels:
                                              additionalProperties: {type: string}
                                              type: object
                                        namespaces:
                                          items: {type: string}
                                          type: array
                                        topologyKey: {type: string}
                                    weight: {type: integer}
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  required: [topologyKey]
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchLabels:
                                          additionalProperties: {type: string}
                                          type: object
                                    matchLabelKeys:
                                      items: {type: string}
                                      type: array
                                    mismatchLabelKeys:
                                      items: {type: string}
                                      type: array
                                    namespaceSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchLabels:
                                          additionalProperties: {type: string}
                                          type: object
                                    namespaces:
                                      items: {type: string}
                                      type: array
                                    topologyKey: {type: string}
                                type: array
                          podAntiAffinity:
                            type: object
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  required: [podAffinityTerm, weight]
                                  type: object
                                  properties:
                                    podAffinityTerm:
                                      required: [topologyKey]
                                      type: object
                                      properties:
                                        labelSelector:
                                          type: object
                                          properties:
                                            matchExpressions:
                                              items:
                                                required: [key, operator]
                                                type: object
                                                properties:
                                                  key: {type: string}
                                                  operator: {type: string}
                                                  values:
                                                    items: {type: string}
                                                    type: array
                                              type: array
                                            matchLabels:
                                              additionalProperties: {type: string}
                                              type: object
                                        matchLabelKeys:
                                          items: {type: string}
                                          type: array
                                        mismatchLabelKeys:
                                          items: {type: string}
                                          type: array
                                        namespaceSelector:
                                          type: object
                                          properties:
                                            matchExpressions:
                                              items:
                                                required: [key, operator]
                                                type: object
                                                properties:
                                                  key: {type: string}
                                                  operator: {type: string}
                                                  values:
                                                    items: {type: string}
                                                    type: array
                                              type: array
                                            matchLabels:
                                              additionalProperties: {type: string}
                                              type: object
                                        namespaces:
                                          items: {type: string}
                                          type: array
                                        topologyKey: {type: string}
                                    weight: {type: integer}
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  required: [topologyKey]
                                  type: object
                                  properties:
                                    labelSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchLabels:
                                          additionalProperties: {type: string}
                                          type: object
                                    matchLabelKeys:
                                      items: {type: string}
                                      type: array
                                    mismatchLabelKeys:
                                      items: {type: string}
                                      type: array
                                    namespaceSelector:
                                      type: object
                                      properties:
                                        matchExpressions:
                                          items:
                                            required: [key, operator]
                                            type: object
                                            properties:
                                              key: {type: string}
                                              operator: {type: string}
                                              values:
                                                items: {type: string}
                                                type: array
                                          type: array
                                        matchLabels:
                                          additionalProperties: {type: string}
                                          type: object
                                    namespaces:
                                      items: {type: string}
                                      type: array
                                    topologyKey: {type: string}
                                type: array
                      automountServiceAccountToken: {type: boolean}
                      containers:
                        items:
                          required: [name]
                          type: object
                          properties:
                            args:
                              items: {type: string}
                              type: array
                            command:
                              items: {type: string}
                              type: array
                            env:
                              items:
                                required: [name]
                                type: object
                                properties:
                                  name: {type: string}
                                  value: {type: string}
                                  valueFrom:
                                    type: object
                                    properties:
                                      configMapKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                                      fieldRef:
                                        required: [fieldPath]
                                        type: object
                                        properties:
                                          apiVersion: {type: string}
                                          fieldPath: {type: string}
                                      fileKeyRef:
                                        required: [key, path, volumeName]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          optional: {type: boolean}
                                          path: {type: string}
                                          volumeName: {type: string}
                                      resourceFieldRef:
                                        required: [resource]
                                        type: object
                                        properties:
                                          containerName: {type: string}
                                          divisor: {x-kubernetes-preserve-unknown-fields: true}
                                          resource: {type: string}
                                      secretKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                              type: array
                            envFrom:
                              items:
                                type: object
                                properties:
                                  configMapRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                                  prefix: {type: string}
                                  secretRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                              type: array
                            image: {type: string}
                            imagePullPolicy: {type: string}
                            lifecycle:
                              type: object
                              properties:
                                postStart:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                preStop:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                stopSignal: {type: string}
                            livenessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            name: {type: string}
                            ports:
                              items:
                                required: [containerPort]
                                type: object
                                properties:
                                  containerPort: {type: integer}
                                  hostIP: {type: string}
                                  hostPort: {type: integer}
                                  name: {type: string}
                                  protocol: {type: string}
                              type: array
                            readinessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            resizePolicy:
                              items:
                                required: [resourceName, restartPolicy]
                                type: object
                                properties:
                                  resourceName: {type: string}
                                  restartPolicy: {type: string}
                              type: array
                            resources:
                              type: object
                              properties:
                                claims:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      name: {type: string}
                                      request: {type: string}
                                  type: array
                                limits:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                                requests:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                            restartPolicy: {type: string}
                            restartPolicyRules:
                              items:
                                required: [action]
                                type: object
                                properties:
                                  action: {type: string}
                                  exitCodes:
                                    required: [operator]
                                    type: object
                                    properties:
                                      operator: {type: string}
                                      values:
                                        items: {type: integer}
                                        type: array
                              type: array
                            securityContext:
                              type: object
                              properties:
                                allowPrivilegeEscalation: {type: boolean}
                                appArmorProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                capabilities:
                                  type: object
                                  properties:
                                    add:
                                      items: {type: string}
                                      type: array
                                    drop:
                                      items: {type: string}
                                      type: array
                                privileged: {type: boolean}
                                procMount: {type: string}
                                readOnlyRootFilesystem: {type: boolean}
                                runAsGroup: {type: integer}
                                runAsNonRoot: {type: boolean}
                                runAsUser: {type: integer}
                                seLinuxOptions:
                                  type: object
                                  properties:
                                    level: {type: string}
                                    role: {type: string}
                                    type: {type: string}
                                    user: {type: string}
                                seccompProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                windowsOptions:
                                  type: object
                                  properties:
                                    gmsaCredentialSpec: {type: string}
                                    gmsaCredentialSpecName: {type: string}
                                    hostProcess: {type: boolean}
                                    runAsUserName: {type: string}
                            startupProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            stdin: {type: boolean}
                            stdinOnce: {type: boolean}
                            terminationMessagePath: {type: string}
                            terminationMessagePolicy: {type: string}
                            tty: {type: boolean}
                            volumeDevices:
                              items:
                                required: [devicePath, name]
                                type: object
                                properties:
                                  devicePath: {type: string}
                                  name: {type: string}
                              type: array
                            volumeMounts:
                              items:
                                required: [mountPath, name]
                                type: object
                                properties:
                                  bindMountOptions:
                                    items: {type: string}
                                    type: array
                                  mountPath: {type: string}
                                  mountPropagation: {type: string}
                                  name: {type: string}
                                  readOnly: {type: boolean}
                                  recursiveReadOnly: {type: string}
                                  subPath: {type: string}
                                  subPathExpr: {type: string}
                              type: array
                            workingDir: {type: string}
                        type: array
                      dnsConfig:
                        type: object
                        properties:
                          nameservers:
                            items: {type: string}
                            type: array
                          options:
                            items:
                              type: object
                              properties:
                                name: {type: string}
                                value: {type: string}
                            type: array
                          searches:
                            items: {type: string}
                            type: array
                      dnsPolicy: {type: string}
                      enableServiceLinks: {type: boolean}
                      ephemeralContainers:
                        items:
                          required: [name]
                          type: object
                          properties:
                            args:
                              items: {type: string}
                              type: array
                            command:
                              items: {type: string}
                              type: array
                            env:
                              items:
                                required: [name]
                                type: object
                                properties:
                                  name: {type: string}
                                  value: {type: string}
                                  valueFrom:
                                    type: object
                                    properties:
                                      configMapKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                                      fieldRef:
                                        required: [fieldPath]
                                        type: object
                                        properties:
                                          apiVersion: {type: string}
                                          fieldPath: {type: string}
                                      fileKeyRef:
                                        required: [key, path, volumeName]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          optional: {type: boolean}
                                          path: {type: string}
                                          volumeName: {type: string}
                                      resourceFieldRef:
                                        required: [resource]
                                        type: object
                                        properties:
                                          containerName: {type: string}
                                          divisor: {x-kubernetes-preserve-unknown-fields: true}
                                          resource: {type: string}
                                      secretKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                              type: array
                            envFrom:
                              items:
                                type: object
                                properties:
                                  configMapRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                                  prefix: {type: string}
                                  secretRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                              type: array
                            image: {type: string}
                            imagePullPolicy: {type: string}
                            lifecycle:
                              type: object
                              properties:
                                postStart:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                preStop:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                stopSignal: {type: string}
                            livenessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            name: {type: string}
                            ports:
                              items:
                                required: [containerPort]
                                type: object
                                properties:
                                  containerPort: {type: integer}
                                  hostIP: {type: string}
                                  hostPort: {type: integer}
                                  name: {type: string}
                                  protocol: {type: string}
                              type: array
                            readinessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            resizePolicy:
                              items:
                                required: [resourceName, restartPolicy]
                                type: object
                                properties:
                                  resourceName: {type: string}
                                  restartPolicy: {type: string}
                              type: array
                            resources:
                              type: object
                              properties:
                                claims:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      name: {type: string}
                                      request: {type: string}
                                  type: array
                                limits:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                                requests:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                            restartPolicy: {type: string}
                            restartPolicyRules:
                              items:
                                required: [action]
                                type: object
                                properties:
                                  action: {type: string}
                                  exitCodes:
                                    required: [operator]
                                    type: object
                                    properties:
                                      operator: {type: string}
                                      values:
                                        items: {type: integer}
                                        type: array
                              type: array
                            securityContext:
                              type: object
                              properties:
                                allowPrivilegeEscalation: {type: boolean}
                                appArmorProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                capabilities:
                                  type: object
                                  properties:
                                    add:
                                      items: {type: string}
                                      type: array
                                    drop:
                                      items: {type: string}
                                      type: array
                                privileged: {type: boolean}
                                procMount: {type: string}
                                readOnlyRootFilesystem: {type: boolean}
                                runAsGroup: {type: integer}
                                runAsNonRoot: {type: boolean}
                                runAsUser: {type: integer}
                                seLinuxOptions:
                                  type: object
                                  properties:
                                    level: {type: string}
                                    role: {type: string}
                                    type: {type: string}
                                    user: {type: string}
                                seccompProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                windowsOptions:
                                  type: object
                                  properties:
                                    gmsaCredentialSpec: {type: string}
                                    gmsaCredentialSpecName: {type: string}
                                    hostProcess: {type: boolean}
                                    runAsUserName: {type: string}
                            startupProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            stdin: {type: boolean}
                            stdinOnce: {type: boolean}
                            targetContainerName: {type: string}
                            terminationMessagePath: {type: string}
                            terminationMessagePolicy: {type: string}
                            tty: {type: boolean}
                            volumeDevices:
                              items:
                                required: [devicePath, name]
                                type: object
                                properties:
                                  devicePath: {type: string}
                                  name: {type: string}
                              type: array
                            volumeMounts:
                              items:
                                required: [mountPath, name]
                                type: object
                                properties:
                                  bindMountOptions:
                                    items: {type: string}
                                    type: array
                                  mountPath: {type: string}
                                  mountPropagation: {type: string}
                                  name: {type: string}
                                  readOnly: {type: boolean}
                                  recursiveReadOnly: {type: string}
                                  subPath: {type: string}
                                  subPathExpr: {type: string}
                              type: array
                            workingDir: {type: string}
                        type: array
                      evictionResponders:
                        items:
                          required: [name, priority]
                          type: object
                          properties:
                            name: {type: string}
                            priority: {type: integer}
                        type: array
                      hostAliases:
                        items:
                          required: [ip]
                          type: object
                          properties:
                            hostnames:
                              items: {type: string}
                              type: array
                            ip: {type: string}
                        type: array
                      hostIPC: {type: boolean}
                      hostNetwork: {type: boolean}
                      hostPID: {type: boolean}
                      hostUsers: {type: boolean}
                      hostname: {type: string}
                      hostnameOverride: {type: string}
                      imagePullSecrets:
                        items:
                          type: object
                          properties:
                            name: {type: string}
                        type: array
                      initContainers:
                        items:
                          required: [name]
                          type: object
                          properties:
                            args:
                              items: {type: string}
                              type: array
                            command:
                              items: {type: string}
                              type: array
                            env:
                              items:
                                required: [name]
                                type: object
                                properties:
                                  name: {type: string}
                                  value: {type: string}
                                  valueFrom:
                                    type: object
                                    properties:
                                      configMapKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                                      fieldRef:
                                        required: [fieldPath]
                                        type: object
                                        properties:
                                          apiVersion: {type: string}
                                          fieldPath: {type: string}
                                      fileKeyRef:
                                        required: [key, path, volumeName]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          optional: {type: boolean}
                                          path: {type: string}
                                          volumeName: {type: string}
                                      resourceFieldRef:
                                        required: [resource]
                                        type: object
                                        properties:
                                          containerName: {type: string}
                                          divisor: {x-kubernetes-preserve-unknown-fields: true}
                                          resource: {type: string}
                                      secretKeyRef:
                                        required: [key]
                                        type: object
                                        properties:
                                          key: {type: string}
                                          name: {type: string}
                                          optional: {type: boolean}
                              type: array
                            envFrom:
                              items:
                                type: object
                                properties:
                                  configMapRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                                  prefix: {type: string}
                                  secretRef:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      optional: {type: boolean}
                              type: array
                            image: {type: string}
                            imagePullPolicy: {type: string}
                            lifecycle:
                              type: object
                              properties:
                                postStart:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                preStop:
                                  type: object
                                  properties:
                                    exec:
                                      type: object
                                      properties:
                                        command:
                                          items: {type: string}
                                          type: array
                                    httpGet:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        httpHeaders:
                                          items:
                                            required: [name, value]
                                            type: object
                                            properties:
                                              name: {type: string}
                                              value: {type: string}
                                          type: array
                                        path: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                        protocol: {type: string}
                                        scheme: {type: string}
                                    sleep:
                                      required: [seconds]
                                      type: object
                                      properties:
                                        seconds: {type: integer}
                                    tcpSocket:
                                      required: [port]
                                      type: object
                                      properties:
                                        host: {type: string}
                                        port: {x-kubernetes-int-or-string: true}
                                stopSignal: {type: string}
                            livenessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            name: {type: string}
                            ports:
                              items:
                                required: [containerPort]
                                type: object
                                properties:
                                  containerPort: {type: integer}
                                  hostIP: {type: string}
                                  hostPort: {type: integer}
                                  name: {type: string}
                                  protocol: {type: string}
                              type: array
                            readinessProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            resizePolicy:
                              items:
                                required: [resourceName, restartPolicy]
                                type: object
                                properties:
                                  resourceName: {type: string}
                                  restartPolicy: {type: string}
                              type: array
                            resources:
                              type: object
                              properties:
                                claims:
                                  items:
                                    required: [name]
                                    type: object
                                    properties:
                                      name: {type: string}
                                      request: {type: string}
                                  type: array
                                limits:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                                requests:
                                  additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                  type: object
                            restartPolicy: {type: string}
                            restartPolicyRules:
                              items:
                                required: [action]
                                type: object
                                properties:
                                  action: {type: string}
                                  exitCodes:
                                    required: [operator]
                                    type: object
                                    properties:
                                      operator: {type: string}
                                      values:
                                        items: {type: integer}
                                        type: array
                              type: array
                            securityContext:
                              type: object
                              properties:
                                allowPrivilegeEscalation: {type: boolean}
                                appArmorProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                capabilities:
                                  type: object
                                  properties:
                                    add:
                                      items: {type: string}
                                      type: array
                                    drop:
                                      items: {type: string}
                                      type: array
                                privileged: {type: boolean}
                                procMount: {type: string}
                                readOnlyRootFilesystem: {type: boolean}
                                runAsGroup: {type: integer}
                                runAsNonRoot: {type: boolean}
                                runAsUser: {type: integer}
                                seLinuxOptions:
                                  type: object
                                  properties:
                                    level: {type: string}
                                    role: {type: string}
                                    type: {type: string}
                                    user: {type: string}
                                seccompProfile:
                                  required: [type]
                                  type: object
                                  properties:
                                    localhostProfile: {type: string}
                                    type: {type: string}
                                windowsOptions:
                                  type: object
                                  properties:
                                    gmsaCredentialSpec: {type: string}
                                    gmsaCredentialSpecName: {type: string}
                                    hostProcess: {type: boolean}
                                    runAsUserName: {type: string}
                            startupProbe:
                              type: object
                              properties:
                                exec:
                                  type: object
                                  properties:
                                    command:
                                      items: {type: string}
                                      type: array
                                failureThreshold: {type: integer}
                                grpc:
                                  required: [port]
                                  type: object
                                  properties:
                                    mode: {type: string}
                                    port: {type: integer}
                                    service: {type: string}
                                httpGet:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    httpHeaders:
                                      items:
                                        required: [name, value]
                                        type: object
                                        properties:
                                          name: {type: string}
                                          value: {type: string}
                                      type: array
                                    path: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                    protocol: {type: string}
                                    scheme: {type: string}
                                initialDelaySeconds: {type: integer}
                                periodSeconds: {type: integer}
                                successThreshold: {type: integer}
                                tcpSocket:
                                  required: [port]
                                  type: object
                                  properties:
                                    host: {type: string}
                                    port: {x-kubernetes-int-or-string: true}
                                terminationGracePeriodSeconds: {type: integer}
                                timeoutSeconds: {type: integer}
                            stdin: {type: boolean}
                            stdinOnce: {type: boolean}
                            terminationMessagePath: {type: string}
                            terminationMessagePolicy: {type: string}
                            tty: {type: boolean}
                            volumeDevices:
                              items:
                                required: [devicePath, name]
                                type: object
                                properties:
                                  devicePath: {type: string}
                                  name: {type: string}
                              type: array
                            volumeMounts:
                              items:
                                required: [mountPath, name]
                                type: object
                                properties:
                                  bindMountOptions:
                                    items: {type: string}
                                    type: array
                                  mountPath: {type: string}
                                  mountPropagation: {type: string}
                                  name: {type: string}
                                  readOnly: {type: boolean}
                                  recursiveReadOnly: {type: string}
                                  subPath: {type: string}
                                  subPathExpr: {type: string}
                              type: array
                            workingDir: {type: string}
                        type: array
                      nodeName: {type: string}
                      nodeSelector:
                        additionalProperties: {type: string}
                        type: object
                      os:
                        required: [name]
                        type: object
                        properties:
                          name: {type: string}
                      overhead:
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                        type: object
                      preemptionPolicy: {type: string}
                      priority: {type: integer}
                      priorityClassName: {type: string}
                      readinessGates:
                        items:
                          required: [conditionType]
                          type: object
                          properties:
                            conditionType: {type: string}
                        type: array
                      resourceClaims:
                        items:
                          required: [name]
                          type: object
                          properties:
                            name: {type: string}
                            resourceClaimName: {type: string}
                            resourceClaimTemplateName: {type: string}
                        type: array
                      resources:
                        type: object
                        properties:
                          claims:
                            items:
                              required: [name]
                              type: object
                              properties:
                                name: {type: string}
                                request: {type: string}
                            type: array
                          limits:
                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                            type: object
                          requests:
                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                            type: object
                      restartPolicy: {type: string}
                      runtimeClassName: {type: string}
                      schedulerName: {type: string}
                      schedulingGates:
                        items:
                          required: [name]
                          type: object
                          properties:
                            name: {type: string}
                        type: array
                      schedulingGroup:
                        type: object
                        properties:
                          podGroupName: {type: string}
                      securityContext:
                        type: object
                        properties:
                          appArmorProfile:
                            required: [type]
                            type: object
                            properties:
                              localhostProfile: {type: string}
                              type: {type: string}
                          fsGroup: {type: integer}
                          fsGroupChangePolicy: {type: string}
                          runAsGroup: {type: integer}
                          runAsNonRoot: {type: boolean}
                          runAsUser: {type: integer}
                          seLinuxChangePolicy: {type: string}
                          seLinuxOptions:
                            type: object
                            properties:
                              level: {type: string}
                              role: {type: string}
                              type: {type: string}
                              user: {type: string}
                          seccompProfile:
                            required: [type]
                            type: object
                            properties:
                              localhostProfile: {type: string}
                              type: {type: string}
                          supplementalGroups:
                            items: {type: integer}
                            type: array
                          supplementalGroupsPolicy: {type: string}
                          sysctls:
                            items:
                              required: [name, value]
                              type: object
                              properties:
                                name: {type: string}
                                value: {type: string}
                            type: array
                          windowsOptions:
                            type: object
                            properties:
                              gmsaCredentialSpec: {type: string}
                              gmsaCredentialSpecName: {type: string}
                              hostProcess: {type: boolean}
                              runAsUserName: {type: string}
                      serviceAccount: {type: string}
                      serviceAccountName: {type: string}
                      setHostnameAsFQDN: {type: boolean}
                      shareProcessNamespace: {type: boolean}
                      subdomain: {type: string}
                      terminationGracePeriodSeconds: {type: integer}
                      tolerations:
                        items:
                          type: object
                          properties:
                            effect: {type: string}
                            key: {type: string}
                            operator: {type: string}
                            tolerationSeconds: {type: integer}
                            value: {type: string}
                        type: array
                      topologySpreadConstraints:
                        items:
                          required: [maxSkew, topologyKey, whenUnsatisfiable]
                          type: object
                          properties:
                            labelSelector:
                              type: object
                              properties:
                                matchExpressions:
                                  items:
                                    required: [key, operator]
                                    type: object
                                    properties:
                                      key: {type: string}
                                      operator: {type: string}
                                      values:
                                        items: {type: string}
                                        type: array
                                  type: array
                                matchLabels:
                                  additionalProperties: {type: string}
                                  type: object
                            matchLabelKeys:
                              items: {type: string}
                              type: array
                            maxSkew: {type: integer}
                            minDomains: {type: integer}
                            nodeAffinityPolicy: {type: string}
                            nodeTaintsPolicy: {type: string}
                            topologyKey: {type: string}
                            whenUnsatisfiable: {type: string}
                        type: array
                      volumes:
                        items:
                          required: [name]
                          type: object
                          properties:
                            awsElasticBlockStore:
                              required: [volumeID]
                              type: object
                              properties:
                                fsType: {type: string}
                                partition: {type: integer}
                                readOnly: {type: boolean}
                                volumeID: {type: string}
                            azureDisk:
                              required: [diskName, diskURI]
                              type: object
                              properties:
                                cachingMode: {type: string}
                                diskName: {type: string}
                                diskURI: {type: string}
                                fsType: {type: string}
                                kind: {type: string}
                                readOnly: {type: boolean}
                            azureFile:
                              required: [secretName, shareName]
                              type: object
                              properties:
                                readOnly: {type: boolean}
                                secretName: {type: string}
                                shareName: {type: string}
                            cephfs:
                              required: [monitors]
                              type: object
                              properties:
                                monitors:
                                  items: {type: string}
                                  type: array
                                path: {type: string}
                                readOnly: {type: boolean}
                                secretFile: {type: string}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                user: {type: string}
                            cinder:
                              required: [volumeID]
                              type: object
                              properties:
                                fsType: {type: string}
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                volumeID: {type: string}
                            configMap:
                              type: object
                              properties:
                                defaultMode: {type: integer}
                                defaultUser: {type: integer}
                                items:
                                  items:
                                    required: [key, path]
                                    type: object
                                    properties:
                                      key: {type: string}
                                      mode: {type: integer}
                                      path: {type: string}
                                      user: {type: integer}
                                  type: array
                                name: {type: string}
                                optional: {type: boolean}
                            csi:
                              required: [driver]
                              type: object
                              properties:
                                driver: {type: string}
                                fsType: {type: string}
                                nodePublishSecretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                readOnly: {type: boolean}
                                volumeAttributes:
                                  additionalProperties: {type: string}
                                  type: object
                            downwardAPI:
                              type: object
                              properties:
                                defaultMode: {type: integer}
                                defaultUser: {type: integer}
                                items:
                                  items:
                                    required: [path]
                                    type: object
                                    properties:
                                      fieldRef:
                                        required: [fieldPath]
                                        type: object
                                        properties:
                                          apiVersion: {type: string}
                                          fieldPath: {type: string}
                                      mode: {type: integer}
                                      path: {type: string}
                                      resourceFieldRef:
                                        required: [resource]
                                        type: object
                                        properties:
                                          containerName: {type: string}
                                          divisor: {x-kubernetes-preserve-unknown-fields: true}
                                          resource: {type: string}
                                      user: {type: integer}
                                  type: array
                            emptyDir:
                              type: object
                              properties:
                                medium: {type: string}
                                mode: {type: integer}
                                sizeLimit: {x-kubernetes-preserve-unknown-fields: true}
                            ephemeral:
                              type: object
                              properties:
                                volumeClaimTemplate:
                                  required: [spec]
                                  type: object
                                  properties:
                                    metadata:
                                      type: object
                                      properties:
                                        annotations:
                                          additionalProperties: {type: string}
                                          type: object
                                        labels:
                                          additionalProperties: {type: string}
                                          type: object
                                    spec:
                                      type: object
                                      properties:
                                        accessModes:
                                          items: {type: string}
                                          type: array
                                        dataSource:
                                          required: [kind, name]
                                          type: object
                                          properties:
                                            apiGroup: {type: string}
                                            kind: {type: string}
                                            name: {type: string}
                                        dataSourceRef:
                                          required: [kind, name]
                                          type: object
                                          properties:
                                            apiGroup: {type: string}
                                            kind: {type: string}
                                            name: {type: string}
                                            namespace: {type: string}
                                        resources:
                                          type: object
                                          properties:
                                            limits:
                                              additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                              type: object
                                            requests:
                                              additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                                              type: object
                                        selector:
                                          type: object
                                          properties:
                                            matchExpressions:
                                              items:
                                                required: [key, operator]
                                                type: object
                                                properties:
                                                  key: {type: string}
                                                  operator: {type: string}
                                                  values:
                                                    items: {type: string}
                                                    type: array
                                              type: array
                                            matchLabels:
                                              additionalProperties: {type: string}
                                              type: object
                                        storageClassName: {type: string}
                                        volumeAttributesClassName: {type: string}
                                        volumeMode: {type: string}
                                        volumeName: {type: string}
                            fc:
                              type: object
                              properties:
                                fsType: {type: string}
                                lun: {type: integer}
                                readOnly: {type: boolean}
                                targetWWNs:
                                  items: {type: string}
                                  type: array
                                wwids:
                                  items: {type: string}
                                  type: array
                            flexVolume:
                              required: [driver]
                              type: object
                              properties:
                                driver: {type: string}
                                fsType: {type: string}
                                options:
                                  additionalProperties: {type: string}
                                  type: object
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                            flocker:
                              type: object
                              properties:
                                datasetName: {type: string}
                                datasetUUID: {type: string}
                            gcePersistentDisk:
                              required: [pdName]
                              type: object
                              properties:
                                fsType: {type: string}
                                partition: {type: integer}
                                pdName: {type: string}
                                readOnly: {type: boolean}
                            gitRepo:
                              required: [repository]
                              type: object
                              properties:
                                directory: {type: string}
                                repository: {type: string}
                                revision: {type: string}
                            glusterfs:
                              required: [endpoints, path]
                              type: object
                              properties:
                                endpoints: {type: string}
                                path: {type: string}
                                readOnly: {type: boolean}
                            hostPath:
                              required: [path]
                              type: object
                              properties:
                                path: {type: string}
                                type: {type: string}
                            image:
                              type: object
                              properties:
                                pullPolicy: {type: string}
                                reference: {type: string}
                            iscsi:
                              required: [iqn, lun, targetPortal]
                              type: object
                              properties:
                                chapAuthDiscovery: {type: boolean}
                                chapAuthSession: {type: boolean}
                                fsType: {type: string}
                                initiatorName: {type: string}
                                iqn: {type: string}
                                iscsiInterface: {type: string}
                                lun: {type: integer}
                                portals:
                                  items: {type: string}
                                  type: array
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                targetPortal: {type: string}
                            name: {type: string}
                            nfs:
                              required: [path, server]
                              type: object
                              properties:
                                path: {type: string}
                                readOnly: {type: boolean}
                                server: {type: string}
                            persistentVolumeClaim:
                              required: [claimName]
                              type: object
                              properties:
                                claimName: {type: string}
                                readOnly: {type: boolean}
                            photonPersistentDisk:
                              required: [pdID]
                              type: object
                              properties:
                                fsType: {type: string}
                                pdID: {type: string}
                            portworxVolume:
                              required: [volumeID]
                              type: object
                              properties:
                                fsType: {type: string}
                                readOnly: {type: boolean}
                                volumeID: {type: string}
                            projected:
                              type: object
                              properties:
                                defaultMode: {type: integer}
                                defaultUser: {type: integer}
                                sources:
                                  items:
                                    type: object
                                    properties:
                                      clusterTrustBundle:
                                        required: [path]
                                        type: object
                                        properties:
                                          labelSelector:
                                            type: object
                                            properties:
                                              matchExpressions:
                                                items:
                                                  required: [key, operator]
                                                  type: object
                                                  properties:
                                                    key: {type: string}
                                                    operator: {type: string}
                                                    values:
                                                      items: {type: string}
                                                      type: array
                                                type: array
                                              matchLabels:
                                                additionalProperties: {type: string}
                                                type: object
                                          name: {type: string}
                                          optional: {type: boolean}
                                          path: {type: string}
                                          signerName: {type: string}
                                          user: {type: integer}
                                      configMap:
                                        type: object
                                        properties:
                                          items:
                                            items:
                                              required: [key, path]
                                              type: object
                                              properties:
                                                key: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                user: {type: integer}
                                            type: array
                                          name: {type: string}
                                          optional: {type: boolean}
                                      downwardAPI:
                                        type: object
                                        properties:
                                          items:
                                            items:
                                              required: [path]
                                              type: object
                                              properties:
                                                fieldRef:
                                                  required: [fieldPath]
                                                  type: object
                                                  properties:
                                                    apiVersion: {type: string}
                                                    fieldPath: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                resourceFieldRef:
                                                  required: [resource]
                                                  type: object
                                                  properties:
                                                    containerName: {type: string}
                                                    divisor: {x-kubernetes-preserve-unknown-fields: true}
                                                    resource: {type: string}
                                                user: {type: integer}
                                            type: array
                                      podCertificate:
                                        required: [keyType, signerName]
                                        type: object
                                        properties:
                                          certificateChainPath: {type: string}
                                          credentialBundlePath: {type: string}
                                          keyPath: {type: string}
                                          keyType: {type: string}
                                          maxExpirationSeconds: {type: integer}
                                          signerName: {type: string}
                                          user: {type: integer}
                                          userAnnotations:
                                            additionalProperties: {type: string}
                                            type: object
                                      secret:
                                        type: object
                                        properties:
                                          items:
                                            items:
                                              required: [key, path]
                                              type: object
                                              properties:
                                                key: {type: string}
                                                mode: {type: integer}
                                                path: {type: string}
                                                user: {type: integer}
                                            type: array
                                          name: {type: string}
                                          optional: {type: boolean}
                                      serviceAccountToken:
                                        required: [path]
                                        type: object
                                        properties:
                                          audience: {type: string}
                                          expirationSeconds: {type: integer}
                                          path: {type: string}
                                          user: {type: integer}
                                  type: array
                            quobyte:
                              required: [registry, volume]
                              type: object
                              properties:
                                group: {type: string}
                                readOnly: {type: boolean}
                                registry: {type: string}
                                tenant: {type: string}
                                user: {type: string}
                                volume: {type: string}
                            rbd:
                              required: [image, monitors]
                              type: object
                              properties:
                                fsType: {type: string}
                                image: {type: string}
                                keyring: {type: string}
                                monitors:
                                  items: {type: string}
                                  type: array
                                pool: {type: string}
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                user: {type: string}
                            scaleIO:
                              required: [gateway, secretRef, system]
                              type: object
                              properties:
                                fsType: {type: string}
                                gateway: {type: string}
                                protectionDomain: {type: string}
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                sslEnabled: {type: boolean}
                                storageMode: {type: string}
                                storagePool: {type: string}
                                system: {type: string}
                                volumeName: {type: string}
                            secret:
                              type: object
                              properties:
                                defaultMode: {type: integer}
                                defaultUser: {type: integer}
                                items:
                                  items:
                                    required: [key, path]
                                    type: object
                                    properties:
                                      key: {type: string}
                                      mode: {type: integer}
                                      path: {type: string}
                                      user: {type: integer}
                                  type: array
                                optional: {type: boolean}
                                secretName: {type: string}
                            storageos:
                              type: object
                              properties:
                                fsType: {type: string}
                                readOnly: {type: boolean}
                                secretRef:
                                  type: object
                                  properties:
                                    name: {type: string}
                                volumeName: {type: string}
                                volumeNamespace: {type: string}
                            vsphereVolume:
                              required: [volumePath]
                              type: object
                              properties:
                                fsType: {type: string}
                                storagePolicyID: {type: string}
                                storagePolicyName: {type: string}
                                volumePath: {type: string}
                        type: array
          status:
            description: What Oxherd observed.
            type: object
            properties:
              observedGeneration: {default: -1, description: The `metadata.generation` that the operator last acted
                  on., type: integer}
              conditions:
                description: '`Ready`, `Reconciling` and `Stalled` follow kstatus. The others give their causes.'
                items:
                  required: [type, status, reason, message, lastTransitionTime]
                  type: object
                  properties:
                    type: {description: What the condition is about., type: string}
                    status:
                      description: Whether it holds.
                      enum: ['True', 'False', Unknown]
                      type: string
                    reason: {description: 'The cause, as one word that programs can match.', type: string}
                    message: {description: 'The cause, for people.', type: string}
                    observedGeneration: {description: The `metadata.generation` that it describes., type: integer}
                    lastTransitionTime: {description: When `status` last changed., format: date-time, type: string}
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              replicas: {description: How many pods there are., type: integer}
              readyReplicas: {description: How many of them have loaded the handler and reach the backend., type: integer}
              selector: {description: The label selector of the pods., type: string}
              consumes: {description: 'The names of its queues, for `kubectl get`.', type: string}
              queue:
                description: The queue's counts, or the sums of several. Absent while the backend cannot be reached.
                type: object
                properties:
                  waiting: {description: 'Jobs that could start now, prioritized ones included.', type: integer}
                  active: {description: Jobs that a worker holds., type: integer}
                  delayed: {description: 'Jobs that wait for their time: delays, retries and the next run of each
                      schedule.', type: integer}
                  due: {description: 'Delayed jobs that are due, and that no worker has asked for yet.', type: integer}
                  heldBack: {description: 'Waiting jobs that their group''s pause or limits keep from starting.
                      For a Worker of several queues, also those that their queue''s pause or limits keep from starting.
                      Autoscaling adds no pods for them.', type: integer}
                  waitingChildren: {description: Parents that wait for their child jobs., type: integer}
                  completed: {description: Completed jobs that are still kept., type: integer}
                  failed: {description: Failed jobs that are still kept., type: integer}
                  deadLettered: {description: 'On a broker, the messages in the dead-letter queue.', type: integer}
                  paused: {description: Whether the queue is paused., type: boolean}
                  oldestWaitingSince: {description: Since when the oldest waiting job has waited., format: date-time,
                    type: string}
                  nextDueAt: {description: When the first delayed job is due., format: date-time, type: string}
                  sampledAt: {description: 'When the counts were taken, on a backend whose counts lag.', format: date-time,
                    type: string}
              load:
                description: The queue's rates and limits, for `autoscaling`.
                type: object
                properties:
                  arrivalRate: {default: 0, description: 'Jobs added per second. It is the median of the last few
                      seconds, so a single burst does not count.', type: number}
                  completionRate: {default: 0, description: 'Jobs finished per second, as the mean of the last few
                      seconds.', type: number}
                  jobSeconds: {description: 'How long recent jobs took. While none has finished, how long they have
                      run so far.', type: number}
                  lastFinishedAt: {description: When a job was last seen to finish., format: date-time, type: string}
                  concurrencyLimit: {description: 'The queue''s global concurrency, whoever set it.', type: integer}
                  rateLimit: {description: 'The queue''s global rate limit, in jobs a second.', type: number}
                  podLimit: {description: 'How many pods the backend can give jobs to: on Kafka, the partitions.',
                    type: integer}
                  lagSeconds: {description: How far the backend's counts can lag. The cooldown is at least this
                      long., type: number}
                  leadSeconds: {description: How long a new worker takes before it looks for due jobs. It is added
                      to `wakeAhead`., type: number}
                  uncountedJobs: {description: 'The jobs that the pods say they run, where the backend counts them
                      as neither waiting nor active.', type: integer}
              busyPods:
                description: The workers that have active jobs. No scale-down stops them.
                items:
                  required: [name, since]
                  type: object
                  properties:
                    name: {description: 'The pod''s name, or the worker name that is recorded on an active job.',
                      type: string}
                    since: {description: When the oldest of its jobs started., format: date-time, type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              watchedPods:
                description: The pods that the operator wants the sidecar to look at.
                items:
                  required: [name]
                  type: object
                  properties:
                    name: {description: The pod's name., type: string}
                    address: {description: Where a pod that runs a handler tells what it is doing., type: string}
                    retiring: {description: 'Whether it has been told to take no more jobs, ahead of a scale-down.',
                      type: boolean}
                    stopping: {description: Whether Kubernetes has told it to stop., type: boolean}
                type: array
              podFindings:
                description: What the sidecar has found out about single pods.
                type: object
                properties:
                  retired:
                    description: The pods that run no job and will take none.
                    items:
                      required: [name, mark]
                      type: object
                      properties:
                        name: {description: The pod's name., type: string}
                        mark: {description: 'The value of its annotation `oxherd.dev/retiring`, as the pod has read
                            it.', type: string}
                    type: array
                  unreachable:
                    description: The pods that run a handler, and have never answered the sidecar.
                    items: {type: string}
                    type: array
                  waitingIncludesRunning: {description: 'With `unreachable`: whether the backend counts those pods''
                      running jobs as waiting.', type: boolean}
                  heard:
                    description: The host name of each worker that was heard from. It is present only for Celery
                      and Sidekiq, whose running jobs are known from the workers alone.
                    items: {type: string}
                    type: array
                  waitingArePrefetched: {description: 'Whether busy pods hold all of the waiting jobs, so that an
                      idle pod will get none of them.', type: boolean}
                  consumingAfterStop:
                    description: The Terminating pods that went on taking jobs.
                    items: {type: string}
                    type: array
                  recountedFor: {description: The `scaling.recountAskedAt` after which the counts were read., format: date-time,
                    type: string}
              scaling:
                description: How many pods there should be, and why.
                required: [replicas, reason, message]
                type: object
                properties:
                  replicas: {description: How many pods were chosen., type: integer}
                  reason: {description: 'Why, as one word that programs can match.', type: string}
                  message: {description: 'Why, with the figures at the time of the choice.', type: string}
                  demand: {description: 'How many pods the queue asks for, before the cooldown. While suspended,
                      how many there were.', type: integer}
                  peaks:
                    description: Higher demands whose cooldown has not passed, highest first.
                    items:
                      required: [replicas, lastNeededAt]
                      type: object
                      properties:
                        replicas: {description: How many pods were needed., type: integer}
                        lastNeededAt: {description: When that many were last needed. The cooldown starts then.,
                          format: date-time, type: string}
                    type: array
                  unknownSince: {description: Since when the queue's counts have been unknown., format: date-time,
                    type: string}
                  steps:
                    description: The pods added within `scaleUp.per`, oldest first.
                    items:
                      required: [pods, at]
                      type: object
                      properties:
                        pods: {description: How many pods were added., type: integer}
                        at: {description: When., format: date-time, type: string}
                    type: array
                  claim:
                    description: What it asks of its QueueServer's `maxPods`.
                    required: [needed, wanted, kept, pods]
                    type: object
                    properties:
                      needed: {description: How many pods it has work for., type: integer}
                      wanted: {description: How many it would have with no budget. Those above `needed` are idle.,
                        type: integer}
                      kept: {description: 'How many it cannot give up: `minReplicas`, and those whose jobs would
                          be cut short.', type: integer}
                      pods: {description: 'How many of the budget it takes up, stopping pods included.', type: integer}
                      since: {description: 'Since when it has had pods, or has waited for its first.', format: date-time,
                        type: string}
                  recountAskedAt: {description: When a scale-down asked the sidecar to count the queue again., format: date-time,
                    type: string}
              claimedJobs:
                description: With `podPerJob`, the jobs that the scheduler pod has taken from the queue.
                items:
                  required: [name, queue, jobId, jobName, attempt, ticket]
                  type: object
                  properties:
                    name: {description: The name of the Kubernetes Job for this attempt., type: string}
                    queue: {description: The job's queue., type: string}
                    jobId: {description: The job's id., type: string}
                    jobName: {description: The job's name., type: string}
                    attempt: {description: 1 on the first try., type: integer}
                    ticket: {description: What its pod takes the job over with. It is of no use without the backend's
                        credentials., type: string}
                    releasedAt: {description: 'When the job was found to be finished, cancelled or another worker''s.
                        Its pod must then end.', format: date-time, type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              jobPods:
                description: With `podPerJob`, what has become of each of their pods.
                items:
                  required: [name, state]
                  type: object
                  properties:
                    name: {description: The name of the Kubernetes Job., type: string}
                    state:
                      description: '`Exited` is a handler''s pod that has ended well. It reports the job''s outcome
                        itself.'
                      enum: [Pending, Running, Stopping, Succeeded, Failed, Unrecoverable, Exited, Disrupted, Lost]
                      type: string
                    reason:
                      description: Why it is in that state, as one word that programs can match.
                      enum: [Starting, Suspended, PodRefused, Unschedulable, ImagePullFailed, InvalidImage, ContainerWaiting,
                        JobRefused, JobInvalid, NodeRefused, ContainerFailed, HandlerFailed, Working, StartTimeout,
                        Displaced, Outdated, Released, TimedOut, Completed, HandlerExited, Failed, Unrecoverable,
                        Interrupted, ClaimLost, NodeLost]
                      type: string
                    since: {description: When the operator first saw that reason., format: date-time, type: string}
                    startedAt: {description: When the operator first saw the pod at work., format: date-time, type: string}
                    lingers: {description: 'Its work has ended and its sidecars have not, so it still counts towards
                        `maxPods`.', type: boolean}
                    pod: {description: The pod's name., type: string}
                    message: {description: 'Why it is pending, is being stopped or has failed.', type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              scaleTarget:
                description: The workload that `scaling` applies to. Absent while it is missing, or something else
                  scales it.
                required: [name]
                type: object
                properties:
                  apiVersion: {default: apps/v1, description: The target's group and version., maxLength: 317, pattern: '^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$',
                    type: string}
                  kind: {default: Deployment, description: '`Deployment`, `StatefulSet`, or a kind that the chart''s
                      `scaleTargets` allows.', maxLength: 63, pattern: '^[A-Za-z][A-Za-z0-9]*$', type: string}
                  name: {description: 'Its name, in the Worker''s namespace.', maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                    type: string}
              revision:
                description: Whether the present pod template and code are known to start.
                required: [hash, state]
                type: object
                properties:
                  hash: {description: The digest of the pod template and of the handler's code., type: string}
                  state:
                    description: '`Started` once one of its pods has been ready. `Failed` if, before that, one could
                      not start.'
                    enum: [NeverRun, Started, Failed]
                    type: string
                  reason: {description: 'Why it failed, as one word that programs can match.', type: string}
                  message: {description: Why it failed., type: string}
              noReadyPodsSince: {description: Since when pods have been wanted and none has been ready., format: date-time,
                type: string}
              recentCrashes:
                description: The last 20 crashes of a handler's pods, within a day. Evictions and lost nodes are
                  not among them.
                items:
                  required: [at, pod]
                  type: object
                  properties:
                    at: {description: When the container ended., format: date-time, type: string}
                    pod: {description: The pod's name., type: string}
                    loneJob: {description: 'A digest of the job that the pod was running alone, if any.', type: string}
                type: array
            default: {observedGeneration: -1}
