{{- if .Values.crds.install }}
# Generated from api/oxherd_api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobschedulers.oxherd.dev
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: oxherd.dev
  scope: Namespaced
  names:
    kind: JobScheduler
    plural: jobschedulers
    singular: jobscheduler
    categories: [oxherd]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - {jsonPath: .spec.serverRef.name}
    additionalPrinterColumns:
    - {name: Server, type: string, jsonPath: .spec.serverRef.name, priority: 1}
    - {name: Queue, type: string, jsonPath: .spec.queue, priority: 0}
    - {name: Schedule, type: string, jsonPath: '.spec[''pattern'',''every'']', priority: 0}
    - {name: Time Zone, type: string, jsonPath: .spec.timeZone, priority: 1}
    - {name: Runs, type: integer, jsonPath: .status.runs, priority: 0}
    - {name: Last Run, type: date, jsonPath: .status.lastRunAt, priority: 1}
    - {name: Next Run, type: string, jsonPath: .status.nextRunAt, priority: 0}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status', priority: 0}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason', priority: 0}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp, priority: 0}
    schema:
      openAPIV3Schema:
        description: A schedule that adds jobs to a queue. In BullMQ it is a native job scheduler.
        type: object
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: When to add which job.
            required: [serverRef, queue]
            type: object
            x-kubernetes-validations:
            - {message: set exactly one of pattern and every, rule: has(self.pattern) != has(self.every)}
            - {message: timeZone applies only to a pattern, rule: has(self.pattern) || !has(self.timeZone)}
            - {message: set at most one of immediately and startDate, rule: '!self.immediately || !has(self.startDate)'}
            - {message: endDate must be after startDate, rule: '!has(self.startDate) || !has(self.endDate) || self.startDate
                < self.endDate'}
            - {message: 'serverRef cannot be changed: delete this JobScheduler, which stops its schedule, and apply
                it again', rule: self.serverRef == oldSelf.serverRef}
            properties:
              serverRef:
                description: The QueueServer that holds the queue. Immutable.
                required: [name]
                type: object
                properties:
                  name: {description: The name of a QueueServer in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                    type: string}
              queue: {description: The queue to add jobs to., maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$',
                type: string}
              pattern: {description: 'A cron pattern of five fields, or of six with seconds first, read as BullMQ
                  reads it.', maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
              timeZone: {description: 'The IANA time zone of `pattern`, such as `Europe/Berlin`. Default: UTC.',
                maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
              every:
                description: A fixed interval, in place of a pattern. The first run is at once, or at `startDate`.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
                x-kubernetes-validations:
                - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
              limit: {description: Stop after this many runs., maximum: 2147483647, minimum: 1, type: integer}
              startDate: {description: 'No run before this time, such as `2027-01-01T00:00:00Z`.', format: date-time,
                type: string}
              endDate: {description: No run after this time., format: date-time, type: string}
              immediately: {default: false, description: 'Also run once when the schedule is created, without waiting
                  for the pattern.', type: boolean}
              suspend: {default: false, description: Add no jobs. Runs that fall in the suspension are skipped.,
                type: boolean}
              schedulerId: {description: 'BullMQ''s id of the schedule. Set it to take over an existing one. Default:
                  `metadata.name`.', maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
              job:
                description: The job that each run adds.
                type: object
                properties:
                  name: {description: 'The name of each job. Default: the schedule''s id.', maxLength: 255, minLength: 1,
                    pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                  data: {description: 'The data of each job: any JSON. Default: `{}`.', x-kubernetes-preserve-unknown-fields: true}
                  options:
                    description: The options of each job. They override the QueueServer's `defaults`.
                    type: object
                    properties:
                      attempts: {description: 'How often a job is tried before it fails for good. Default: 1.',
                        maximum: 2147483647, minimum: 1, type: integer}
                      backoff:
                        description: 'The wait before a retry. Default: none.'
                        required: [delay]
                        type: object
                        properties:
                          type:
                            default: fixed
                            description: '`fixed` waits `delay` each time; `exponential` doubles it after each failure.'
                            enum: [fixed, exponential]
                            type: string
                          delay: {description: The wait before the first retry., maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                            type: string}
                          jitter: {description: 'The share of each wait, from 0 to 1, that may be cut off at random.',
                            maximum: 1, minimum: 0, type: number}
                      removeOnComplete:
                        description: 'Which completed jobs are kept. Default: all.'
                        type: object
                        properties:
                          count: {description: Keep this many of the newest. 0 removes a job as it finishes., maximum: 2147483647,
                            minimum: 0, type: integer}
                          age: {description: 'Remove those that finished longer ago, when another job finishes.',
                            maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                      removeOnFail:
                        description: 'Which failed jobs are kept. Default: all.'
                        type: object
                        properties:
                          count: {description: Keep this many of the newest. 0 removes a job as it finishes., maximum: 2147483647,
                            minimum: 0, type: integer}
                          age: {description: 'Remove those that finished longer ago, when another job finishes.',
                            maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                      keepLogs: {description: 'How many log lines a job keeps. Default: all.', maximum: 2147483647,
                        minimum: 1, type: integer}
                      stackTraceLimit: {description: 'How many of its failures'' stack traces a job keeps. Default:
                          all.', maximum: 2147483647, minimum: 0, type: integer}
                      group:
                        description: The group that the job belongs to. It has an effect only on a queue that has
                          `groups`.
                        required: [id]
                        type: object
                        properties:
                          id: {description: 'The group''s name, such as a tenant''s name.', maxLength: 255, minLength: 1,
                            pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                      priority: {description: 'Lower numbers run first. Jobs with no priority, or 0, run before
                          all that have one.', maximum: 2097151, minimum: 0, type: integer}
                      lifo: {description: Put the job at the front of the queue., type: boolean}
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
              nextRunAt: {description: When the next run is due. It stays in the past until a worker takes that
                  run's job., format: date-time, type: string}
              lastRunAt: {description: When the latest run was due., format: date-time, type: string}
              runs: {description: How many runs have started., type: integer}
              position: {description: 'On a broker, the exact point that the schedule has reached. The scheduler
                  resumes from it after a restart.', type: string}
              applied:
                description: The schedule that this resource holds in the backend, and removes when it is deleted.
                required: [queue, schedulerId]
                type: object
                properties:
                  queue: {description: The queue., type: string}
                  schedulerId: {description: The schedule's id., type: string}
              sharedWith:
                description: The other QueueServers, as `namespace/name`, that have a JobScheduler with this id
                  on this queue.
                items: {type: string}
                type: array
            default: {observedGeneration: -1}
{{- end }}
