{{- if .Values.crds.install }}
# Generated from api/oxherd_api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queueservers.oxherd.dev
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: oxherd.dev
  scope: Namespaced
  names:
    kind: QueueServer
    plural: queueservers
    singular: queueserver
    categories: [oxherd]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Backend, type: string, jsonPath: .spec.backend, priority: 0}
    - {name: Version, type: string, jsonPath: .status.backend.version, priority: 0}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status', priority: 0}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason', priority: 0}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp, priority: 0}
    schema:
      openAPIV3Schema:
        description: 'A server that holds queues: an existing one, or a Redis that Oxherd runs.'
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: Where the queues are. An empty spec gives a Redis that Oxherd runs.
            type: object
            x-kubernetes-validations:
            - {message: set at most one of connection and managed, rule: '!(has(self.connection) && has(self.managed))'}
            - {message: 'redis.mode needs a connection: the managed Redis is standalone', rule: has(self.connection)
                || !has(self.redis) || self.redis.mode == 'standalone'}
            - {message: 'backend cannot be changed: make another QueueServer', rule: self.backend == oldSelf.backend}
            - {message: 'connection cannot be added or removed, as jobs would stay behind: make another QueueServer',
              rule: has(self.connection) == has(oldSelf.connection)}
            - {message: 'connection is required: only a redis backend can be managed', rule: has(self.connection)
                || self.backend == 'redis'}
            - {message: backend sql needs sql.query, rule: self.backend != 'sql' || has(self.sql)}
            - {message: 'redis applies only to backend: redis', rule: '!has(self.redis) || self.backend == ''redis'''}
            - {message: 'postgres applies only to backend: postgres', rule: '!has(self.postgres) || self.backend
                == ''postgres'''}
            - {message: 'rabbitmq applies only to backend: rabbitmq', rule: '!has(self.rabbitmq) || self.backend
                == ''rabbitmq'''}
            - {message: 'nats applies only to backend: nats', rule: '!has(self.nats) || self.backend == ''nats'''}
            - {message: 'sqs applies only to backend: sqs', rule: '!has(self.sqs) || self.backend == ''sqs'''}
            - {message: 'kafka applies only to backend: kafka', rule: '!has(self.kafka) || self.backend == ''kafka'''}
            - {message: 'pubsub applies only to backend: pubsub', rule: '!has(self.pubsub) || self.backend == ''pubsub'''}
            - {message: 'servicebus applies only to backend: servicebus', rule: '!has(self.servicebus) || self.backend
                == ''servicebus'''}
            - {message: 'imqueue applies only to backend: imqueue', rule: '!has(self.imqueue) || self.backend ==
                ''imqueue'''}
            - {message: 'rqueue applies only to backend: rqueue', rule: '!has(self.rqueue) || self.backend == ''rqueue'''}
            - {message: 'celery applies only to backend: celery', rule: '!has(self.celery) || self.backend == ''celery'''}
            - {message: 'sidekiq applies only to backend: sidekiq', rule: '!has(self.sidekiq) || self.backend ==
                ''sidekiq'''}
            - {message: 'bull applies only to backend: bull', rule: '!has(self.bull) || self.backend == ''bull'''}
            - {message: 'rediskeys applies only to backend: rediskeys', rule: '!has(self.rediskeys) || self.backend
                == ''rediskeys'''}
            - {message: 'sql applies only to backend: sql', rule: '!has(self.sql) || self.backend == ''sql'''}
            - {message: 'queues[].paused applies only to redis, postgres', rule: 'self.backend in [''redis'', ''postgres'']
                || !has(self.queues) || self.queues.all(q, !has(q.paused))'}
            - {message: 'queues[].concurrency applies only to redis, postgres', rule: 'self.backend in [''redis'',
                ''postgres''] || !has(self.queues) || self.queues.all(q, !has(q.concurrency))'}
            - {message: 'queues[].rateLimit applies only to redis, postgres', rule: 'self.backend in [''redis'',
                ''postgres''] || !has(self.queues) || self.queues.all(q, !has(q.rateLimit))'}
            - {message: 'queues[].groups applies only to redis, postgres', rule: 'self.backend in [''redis'', ''postgres'']
                || !has(self.queues) || self.queues.all(q, !has(q.groups))'}
            - {message: 'queues[].retention applies only to redis, postgres', rule: 'self.backend in [''redis'',
                ''postgres''] || !has(self.queues) || self.queues.all(q, !has(q.retention))'}
            - {message: 'retention applies only to redis, postgres', rule: 'self.backend in [''redis'', ''postgres'']
                || !has(self.retention)'}
            - {message: 'queues[].retryLimit applies only to rabbitmq, nats, sqs, kafka, pubsub, servicebus, imqueue,
                rqueue', rule: 'self.backend in [''rabbitmq'', ''nats'', ''sqs'', ''kafka'', ''pubsub'', ''servicebus'',
                ''imqueue'', ''rqueue''] || !has(self.queues) || self.queues.all(q, !has(q.retryLimit))'}
            - {message: 'queues[].retryDelay applies only to rabbitmq, nats, sqs, kafka, pubsub, servicebus, imqueue,
                rqueue', rule: 'self.backend in [''rabbitmq'', ''nats'', ''sqs'', ''kafka'', ''pubsub'', ''servicebus'',
                ''imqueue'', ''rqueue''] || !has(self.queues) || self.queues.all(q, !has(q.retryDelay))'}
            - {message: 'queues[].visibilityTimeout applies only to rabbitmq, nats, sqs, kafka, pubsub, servicebus,
                imqueue, rqueue', rule: 'self.backend in [''rabbitmq'', ''nats'', ''sqs'', ''kafka'', ''pubsub'',
                ''servicebus'', ''imqueue'', ''rqueue''] || !has(self.queues) || self.queues.all(q, !has(q.visibilityTimeout))'}
            - {message: 'queues[].provision applies only to rabbitmq, nats, sqs, kafka, pubsub, servicebus, imqueue,
                rqueue', rule: 'self.backend in [''rabbitmq'', ''nats'', ''sqs'', ''kafka'', ''pubsub'', ''servicebus'',
                ''imqueue'', ''rqueue''] || !has(self.queues) || self.queues.all(q, !has(q.provision))'}
            - {message: 'defaults applies only to redis, postgres: on a broker, set retryLimit', rule: 'self.backend
                in [''redis'', ''postgres''] || !has(self.defaults)'}
            - {message: 'deletionPolicy: Delete applies only to redis, postgres, rabbitmq, nats, sqs, kafka, pubsub,
                servicebus, imqueue, rqueue', rule: 'self.backend in [''redis'', ''postgres'', ''rabbitmq'', ''nats'',
                ''sqs'', ''kafka'', ''pubsub'', ''servicebus'', ''imqueue'', ''rqueue''] || self.deletionPolicy
                != ''Delete'''}
            - {message: 'this backend allows no colon in queues[].name', rule: 'self.backend in [''rabbitmq'', ''celery'',
                ''sidekiq'', ''bull'', ''rediskeys'', ''sql''] || !has(self.queues) || self.queues.all(q, !q.name.contains('':''))'}
            - {message: 'managed.storage cannot be changed: the volume exists, so edit its PersistentVolumeClaim',
              rule: 'false || (has(self.managed) && has(self.managed.storage) ? self.managed.storage : ''1Gi'')
                == (has(oldSelf.managed) && has(oldSelf.managed.storage) ? oldSelf.managed.storage : ''1Gi'')'}
            - {message: 'managed.storageClassName cannot be changed: the volume exists, so edit its PersistentVolumeClaim',
              rule: '(has(oldSelf.managed) && has(oldSelf.managed.storageClassName) ? oldSelf.managed.storageClassName
                : '''') == '''' || (has(self.managed) && has(self.managed.storageClassName) ? self.managed.storageClassName
                : '''') == (has(oldSelf.managed) && has(oldSelf.managed.storageClassName) ? oldSelf.managed.storageClassName
                : '''')'}
            properties:
              backend:
                default: redis
                description: 'The kind of server: BullMQ on Redis or on PostgreSQL, a broker, or a framework whose
                  own workers run the jobs. Immutable.'
                enum: [redis, postgres, rabbitmq, nats, sqs, kafka, pubsub, servicebus, imqueue, rqueue, celery,
                  sidekiq, bull, rediskeys, sql]
                type: string
              connection:
                description: An existing server. Without it, Oxherd runs a Redis. It cannot be added or removed
                  later.
                type: object
                x-kubernetes-validations:
                - {message: set exactly one of url and urlFrom, rule: has(self.url) != has(self.urlFrom)}
                properties:
                  url:
                    description: The server's address, such as `redis://host:6379/0` or `postgres://user@host/database`.
                      A password in it is refused.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - {message: 'must be a URL, such as redis://host:6379', rule: 'self.matches(''^[a-zA-Z][a-zA-Z0-9+.-]*://'')'}
                    - {message: 'must not hold a password: use passwordFrom, or put the whole URL in a Secret and
                        use urlFrom', rule: '!self.matches(''://[^@]*:.*@|(?i)[?&]password='')'}
                  urlFrom:
                    description: The address, from a Secret. Unlike `url`, it may hold credentials.
                    required: [name, key]
                    type: object
                    properties:
                      name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                        type: string}
                      key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                        type: string}
                  usernameFrom:
                    description: The user name, from a Secret.
                    required: [name, key]
                    type: object
                    properties:
                      name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                        type: string}
                      key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                        type: string}
                  passwordFrom:
                    description: The password, from a Secret. Special characters need no escaping.
                    required: [name, key]
                    type: object
                    properties:
                      name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                        type: string}
                      key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                        type: string}
                  tls:
                    description: Use TLS, and verify the server. `{}` is enough for one with a public certificate.
                    type: object
                    x-kubernetes-validations:
                    - {message: set both certFrom and keyFrom, rule: has(self.certFrom) == has(self.keyFrom)}
                    - {message: 'insecureSkipVerify would ignore caFrom: set only one of them', rule: '!(has(self.caFrom)
                        && has(self.insecureSkipVerify) && self.insecureSkipVerify)'}
                    properties:
                      caFrom:
                        description: 'The PEM certificates of the authorities to trust. Default: the system''s.'
                        required: [name, key]
                        type: object
                        properties:
                          name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                            type: string}
                          key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                            type: string}
                      certFrom:
                        description: A PEM client certificate.
                        required: [name, key]
                        type: object
                        properties:
                          name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                            type: string}
                          key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                            type: string}
                      keyFrom:
                        description: That certificate's PEM key, unencrypted.
                        required: [name, key]
                        type: object
                        properties:
                          name: {description: The name of a Secret in the same namespace., maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$',
                            type: string}
                          key: {description: The key in that Secret., maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$',
                            type: string}
                      serverName: {description: 'The name that the server''s certificate must have. Default: the
                          host.', maxLength: 253, minLength: 1, type: string}
                      insecureSkipVerify: {description: 'Accept any certificate, for a provider that publishes no
                          CA, such as Heroku. Whoever is on the network path can then pose as the server and read
                          the password. Default: false.', type: boolean}
              managed:
                description: 'The Redis that Oxherd runs: one pod with a password, an append-only file and no eviction.
                  Producers find `url`, `host`, `port` and `password` in the Secret `<name>-redis`. Unless `deletionPolicy`
                  says otherwise, the volume outlives the QueueServer, and one of the same name finds it again.'
                type: object
                properties:
                  storage: {default: 1Gi, description: The size of the volume. Redis may use a quarter of it as
                      memory. Immutable., maxLength: 32, pattern: '^[0-9]+(\.[0-9]+)?([KMGTP]i|[kMGTP])$', type: string}
                  storageClassName: {description: 'The volume''s storage class. Default: the cluster''s. It can
                      be added while the volume''s claim is pending for want of one, and cannot be changed.', maxLength: 253,
                    pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$', type: string}
                  resources:
                    description: The Redis container's `requests` and `limits`, as in a pod. A memory limit can
                      lower `maxmemory`.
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
                  template:
                    description: A pod template, merged over that of the Redis pod, for placement and annotations.
                      The `args` of its container `redis` are further options of `redis-server`.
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
              redis:
                description: Settings of the `redis` backend.
                type: object
                properties:
                  mode:
                    default: standalone
                    description: 'What the URL''s hosts are: one server, Sentinels, or nodes of a cluster. Separate
                      hosts with commas.'
                    enum: [standalone, sentinel, cluster]
                    type: string
                  masterName: {description: 'The name under which the Sentinels know the master. Default: `mymaster`.',
                    maxLength: 200, minLength: 1, type: string}
                  prefix: {description: 'What BullMQ''s keys begin with, for producers too. Default: `bull`, or
                      `{bull}` in a cluster.', maxLength: 200, minLength: 1, type: string}
              postgres:
                description: Settings of the `postgres` backend.
                type: object
                properties:
                  schema: {default: bullmq, description: 'The schema that holds BullMQ''s tables, for producers
                      too. Letter case counts.', maxLength: 63, pattern: '^[A-Za-z_][A-Za-z0-9_$]*$', type: string}
                  poolSize: {default: 4, description: How many connections a process may open for statements. A
                      worker has up to two more., maximum: 100, minimum: 1, type: integer}
                  migrate: {default: true, description: Whether the scheduler pod creates the schema and brings
                      it up to date., type: boolean}
              rabbitmq:
                description: Settings of the `rabbitmq` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  exchange: {default: oxherd, description: The topic exchange to which each queue is bound under
                      its own name., pattern: '^[-A-Za-z0-9_.]{1,200}$', type: string}
                  managementUrl: {description: 'The management API, which alone counts messages that are in flight
                      or delayed. Default: port 15672 of the host, or with TLS 15671.', maxLength: 2048, pattern: '^https?://[^@]+$',
                    type: string}
              nats:
                description: Settings of the `nats` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  stream: {default: '{queue}', description: 'The name of a queue''s stream. `{queue}` stands for
                      the queue''s name, with `_` for its dots.', pattern: '^[-A-Za-z0-9_{}]{1,100}$', type: string}
                  consumer: {default: '{queue}', description: 'The name of a queue''s durable pull consumer. `{queue}`
                      is replaced as in `stream`.', pattern: '^[-A-Za-z0-9_{}]{1,100}$', type: string}
                  subject: {default: '{queue}', description: The subject to which a queue's jobs are published.,
                    pattern: '^[-A-Za-z0-9_{}.]{1,100}$', type: string}
                  replicas: {default: 1, description: 'How many servers hold each stream that Oxherd creates. An
                      edit is applied, unless it is to 1.', maximum: 5, minimum: 1, type: integer}
                  maxBytes: {description: 'The size limit of each stream that Oxherd creates. A full one refuses
                      new jobs. Default: no limit.', minimum: 1, type: integer}
                  domain: {description: 'The JetStream domain that has the streams, such as a hub behind a leaf
                      node. Default: the server''s.', pattern: '^[-A-Za-z0-9_]{1,100}$', type: string}
              sqs:
                description: Settings of the `sqs` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  endpoint: {description: 'A VPC endpoint or an emulator. Default: the public endpoint of the URL''s
                      region.', maxLength: 2048, pattern: '^https?://[^@]+$', type: string}
                  accountId: {description: 'The AWS account that has the queues, if their policies admit this one.
                      Default: the caller''s own.', pattern: '^[0-9]{12}$', type: string}
                  roleArn: {description: A role to assume with the connection's credentials. It may be another account's.,
                    maxLength: 2048, pattern: '^arn:[-a-z]+:iam::[0-9]{12}:role/[!-~]+$', type: string}
                  externalId: {description: The external id that the role's trust policy asks for., maxLength: 1224,
                    pattern: '^[-A-Za-z0-9_+=,.@:/]{2,}$', type: string}
                  stsEndpoint: {description: 'Where the role is assumed. Default: the public STS endpoint of the
                      URL''s region.', maxLength: 2048, pattern: '^https?://[^@]+$', type: string}
                  directDeadLetters: {default: false, description: 'Send dead letters straight to their queue. That
                      is faster, but SQS then cannot tell their source.', type: boolean}
              kafka:
                description: Settings of the `kafka` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  partitions: {default: 6, description: How many partitions a topic that Oxherd creates has. At
                      most that many workers can take its jobs., maximum: 1000, minimum: 1, type: integer}
                  replicationFactor: {description: 'How many replicas a topic that Oxherd creates has. Default:
                      3, or the number of brokers, up or down, if there are fewer.', maximum: 9, minimum: 1, type: integer}
                  group: {default: '{queue}', description: 'The consumer group of a queue''s workers. `{queue}`
                      stands for the queue''s name.', pattern: '^[ -~]{1,255}$', type: string}
                  ordered: {default: true, description: Run one job of a partition at a time. False runs them side
                      by side., type: boolean}
                  saslMechanism:
                    default: PLAIN
                    description: How the connection's username and password are presented, if it has them.
                    enum: [PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM]
                    type: string
                  oauth:
                    description: 'For `saslMechanism: OAUTHBEARER`.'
                    type: object
                    properties:
                      tokenUrl: {description: 'The OAuth endpoint that exchanges the connection''s username and
                          password for tokens. If it is not set, the password is the token.', maxLength: 2048, pattern: '^https?://[^@]+$',
                        type: string}
                      scope: {description: The scope that is requested with each token., maxLength: 1024, type: string}
                      extensions:
                        additionalProperties: {maxLength: 256, type: string}
                        description: SASL extensions, such as Confluent Cloud's `logicalCluster` and `identityPoolId`.
                        type: object
                  awsRegion: {description: 'For `saslMechanism: AWS_MSK_IAM`. Default: the region in the broker''s
                      host name.', pattern: '^[-a-z0-9]{1,40}$', type: string}
                  startFrom:
                    description: 'Where a group with no offsets in a topic begins. Default: earliest.'
                    enum: [earliest, latest]
                    type: string
                  storeStart: {description: 'With `startFrom: latest`, whether counting stores the topic''s end
                      as the offsets of a group that has none. With false it writes nothing, and a partition with
                      no offset counts as one job. Default: true.', type: boolean}
                  eventHubs: {description: 'Use the timeouts and the size limit of Azure Event Hubs. Default: true
                      for its host names.', type: boolean}
              pubsub:
                description: Settings of the `pubsub` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  emulatorHost: {description: 'HOST:PORT of an emulator. Oxherd connects to it without TLS or credentials.',
                    maxLength: 300, pattern: '^[-A-Za-z0-9_.]+:[0-9]{1,5}$', type: string}
                  monitoringUrl: {description: 'The Cloud Monitoring API, the only source of message counts. Default:
                      Google''s, or none with an emulator.', maxLength: 2048, pattern: '^https?://[^@]+$', type: string}
                  topics:
                    additionalProperties: {maxLength: 400, pattern: '^(projects/[-a-z0-9.:]+/topics/)?[a-zA-Z][-a-zA-Z0-9_.~+%]{2,254}$',
                      type: string}
                    description: 'By queue, someone else''s topic that its subscription reads: NAME or projects/PROJECT/topics/NAME.'
                    type: object
              servicebus:
                description: Settings of the `servicebus` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  emulator: {default: false, description: 'Speak AMQP without TLS, on port 5672 unless the URL has
                      another. It needs a shared access key.', type: boolean}
                  managementEndpoint: {description: 'HOST or HOST:PORT of the HTTPS management API. Default: the
                      URL''s host, or none for an emulator.', pattern: '^[-a-zA-Z0-9.]{1,253}(:[0-9]{1,5})?$', type: string}
              imqueue:
                description: Settings of the `imqueue` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  prefix: {default: imq, description: 'What imqueue''s keys begin with: its `prefix` option.', pattern: '^[-A-Za-z0-9_.]{1,100}$',
                    type: string}
                  safeDelivery: {default: true, description: 'Whether the message of a killed worker comes back.
                      False is imqueue''s quick mode, which loses it.', type: boolean}
                  gzip: {default: false, description: 'Publish gzipped messages, for consumers with imqueue''s `useGzip`.
                      Oxherd''s handlers read both kinds.', type: boolean}
              rqueue:
                description: Settings of the `rqueue` backend. Its delivery rules are the defaults of all queues.
                type: object
                properties:
                  retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                      queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                  retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                      doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again. Running
                      jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                      owns it. Default: true.', type: boolean}
                  version: {default: 4, description: 'The applications'' major version of Rqueue. Publishing is
                      tested with 3, and refused with 4.', maximum: 4, minimum: 3, type: integer}
                  prefix: {default: '__rq::', description: The applications' `rqueue.key.prefix`., maxLength: 200,
                    minLength: 1, type: string}
                  clusterMode: {description: 'The applications'' `rqueue.cluster.mode`, which decides the keys''
                      names. Default: true, and a queue with messages only under the other names is reported.',
                    type: boolean}
                  className: {description: The Java class of the payloads on queues whose listener names none.,
                    pattern: '^[A-Za-z0-9_.$#]{1,1000}$', type: string}
                  listeners:
                    description: The class, dead-letter queue and priorities of each queue.
                    items:
                      description: What a queue's `@RqueueListener` declares.
                      required: [queue]
                      type: object
                      properties:
                        queue: {description: The queue's name., pattern: '^[-A-Za-z0-9_.]{1,200}$', type: string}
                        className: {description: 'The Java class of its payloads. Each type argument follows a `#`:
                            `java.util.ArrayList#shop.Order`.', pattern: '^[A-Za-z0-9_.$#]{1,1000}$', type: string}
                        deadLetterQueue: {description: 'Its `deadLetterQueue`. Default: the queue''s name and `_dlq`.',
                          pattern: '^[-A-Za-z0-9_.]{1,200}$', type: string}
                        priorities:
                          description: The names of its priority sub-queues, the most urgent first.
                          items: {pattern: '^[-A-Za-z0-9_.]{1,200}$', type: string}
                          maxItems: 20
                          type: array
                    maxItems: 200
                    type: array
              celery:
                description: 'Settings of the `celery` backend. Each default is Celery''s own: set what your application
                  sets.'
                type: object
                properties:
                  mode:
                    default: standalone
                    description: 'What a Redis URL''s hosts are: one server, or Sentinels. Separate hosts with commas.'
                    enum: [standalone, sentinel]
                    type: string
                  masterName: {description: 'The name under which the Sentinels know the master. Default: `mymaster`.',
                    maxLength: 200, minLength: 1, type: string}
                  serializer:
                    default: json
                    description: How tasks and questions to workers are written. It must be in the application's
                      `accept_content`.
                    enum: [json, msgpack, pickle]
                    type: string
                  remoteControl: {default: true, description: 'As `worker_enable_remote_control`. With `false`,
                      workers are not asked what they run.', type: boolean}
                  controlExchange: {default: celery, description: As `control_exchange`., maxLength: 200, minLength: 1,
                    type: string}
                  globalKeyprefix: {default: '', description: 'On Redis, as the transport option `global_keyprefix`.',
                    maxLength: 200, type: string}
                  sep: {description: 'On Redis, as the transport option `sep`. Default: the bytes 6 and 22.', maxLength: 200,
                    minLength: 1, type: string}
                  prioritySteps:
                    description: 'On Redis, as the transport option `priority_steps`. Default: 0, 3, 6 and 9.'
                    items: {maximum: 255, minimum: 0, type: integer}
                    maxItems: 256
                    minItems: 1
                    type: array
                  visibilityTimeout: {default: 1h, description: 'On Redis, as the transport option `visibility_timeout`:
                      when a killed worker''s tasks come back. It is also the longest `delay`.', maxLength: 32,
                    pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  unackedKey: {default: unacked, description: 'On Redis, as the transport option `unacked_key`.',
                    maxLength: 200, minLength: 1, type: string}
                  unackedIndexKey: {default: unacked_index, description: 'On Redis, as the transport option `unacked_index_key`.',
                    maxLength: 200, minLength: 1, type: string}
                  peek: {default: true, description: 'On RabbitMQ, read the ETAs in a queue that has no consumer,
                      which marks its tasks as redelivered. With `false`, a task with an ETA keeps a pod.', type: boolean}
              sidekiq:
                description: Settings of the `sidekiq` backend.
                type: object
                properties:
                  mode:
                    default: standalone
                    description: 'What a Redis URL''s hosts are: one server, or Sentinels. Separate hosts with commas.'
                    enum: [standalone, sentinel]
                    type: string
                  masterName: {description: 'The name under which the Sentinels know the master. Default: `mymaster`.',
                    maxLength: 200, minLength: 1, type: string}
                  namespace: {description: 'The application''s redis-namespace, which Sidekiq supported before version
                      7. Default: none.', pattern: '^[^\x00-\x1f\x7f]{1,200}$', type: string}
              bull:
                description: Settings of the `bull` backend.
                type: object
                properties:
                  mode:
                    default: standalone
                    description: 'What a Redis URL''s hosts are: one server, or Sentinels. Separate hosts with commas.'
                    enum: [standalone, sentinel]
                    type: string
                  masterName: {description: 'The name under which the Sentinels know the master. Default: `mymaster`.',
                    maxLength: 200, minLength: 1, type: string}
                  prefix: {default: bull, description: 'The application''s `prefix`, with which Bull''s keys begin.',
                    pattern: '^[^\x00-\x1f\x7f]{1,200}$', type: string}
              rediskeys:
                description: Settings of the `rediskeys` backend.
                type: object
                properties:
                  mode:
                    default: standalone
                    description: 'What the URL''s hosts are: one server, Sentinels, or nodes of a cluster. Separate
                      hosts with commas.'
                    enum: [standalone, sentinel, cluster]
                    type: string
                  masterName: {description: 'The name under which the Sentinels know the master. Default: `mymaster`.',
                    maxLength: 200, minLength: 1, type: string}
                  keys:
                    description: 'The keys that hold each queue''s jobs. Default: one list that is named as the
                      queue.'
                    items:
                      required: [key]
                      type: object
                      x-kubernetes-validations:
                      - {message: 'key must contain {queue}, which stands for the queue''s name', rule: 'self.key.contains(''{queue}'')'}
                      - {message: 'count: delayed needs type: sortedSet', rule: self.count != 'delayed' || self.type
                          == 'sortedSet'}
                      - {message: 'set scores (seconds or milliseconds) with count: delayed, and only there', rule: has(self.scores)
                          == (self.count == 'delayed')}
                      - {message: 'group needs type: stream and no count: its lag is waiting, and its pending entries
                          are active', rule: '!has(self.group) || (self.type == ''stream'' && self.count == ''waiting'')'}
                      properties:
                        key: {description: 'The key''s name, with any prefix that the application adds. `{queue}`
                            stands for the queue''s name.', maxLength: 500, minLength: 1, type: string}
                        type:
                          default: list
                          description: The key's type in Redis. A key that does not exist counts as empty.
                          enum: [list, sortedSet, stream]
                          type: string
                        count:
                          default: waiting
                          description: The count that the key's members add to. A `delayed` member's score is the
                            time when it is due.
                          enum: [waiting, active, delayed, failed]
                          type: string
                        scores:
                          description: The unit of a `delayed` key's scores, counted from the epoch.
                          enum: [seconds, milliseconds]
                          type: string
                        group: {description: 'A stream''s consumer group, which may contain `{queue}`. Its lag is
                            `waiting`, and its pending entries are `active`. Without a group, every entry of the
                            stream counts.', maxLength: 200, minLength: 1, type: string}
                    maxItems: 32
                    minItems: 1
                    type: array
              sql:
                description: Settings of the `sql` backend.
                required: [query]
                type: object
                x-kubernetes-validations:
                - {message: timeout must be between 100ms and 30s, rule: '!has(self.timeout) || (duration(self.timeout)
                    >= duration(''100ms'') && duration(self.timeout) <= duration(''30s''))'}
                - {message: pollInterval must be at least 100ms, rule: '!has(self.pollInterval) || duration(self.pollInterval)
                    >= duration(''100ms'')'}
                properties:
                  query: {description: 'One read-only statement that returns one row. `$1`, if it is used, is the
                      queue''s name. The columns are `waiting` and any of `active`, `delayed`, `due`, `failed`,
                      `paused`, `oldest_waiting_since` and `next_due_at`. A single column with another name is `waiting`.',
                    maxLength: 20000, minLength: 1, type: string}
                  timeout: {description: 'How long the server lets the query run. Default: 5s.', maxLength: 32,
                    pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  pollInterval: {description: 'How often an idle queue is counted. However long this is, each is
                      counted every 30 s. Default: 1s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                    type: string}
                  listen: {description: 'A channel whose notifications start a count at once. A payload that is
                      a queue''s name counts that queue, and any other counts all. Letter case counts, as in `pg_notify`.',
                    maxLength: 63, pattern: '^[!-~]+$', type: string}
              defaults:
                description: Options for the jobs that Oxherd adds. A job's own options win.
                type: object
                properties:
                  attempts: {description: 'How often a job is tried before it fails for good. Default: 1.', maximum: 2147483647,
                    minimum: 1, type: integer}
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
                      age: {description: 'Remove those that finished longer ago, when another job finishes.', maxLength: 32,
                        pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  removeOnFail:
                    description: 'Which failed jobs are kept. Default: all.'
                    type: object
                    properties:
                      count: {description: Keep this many of the newest. 0 removes a job as it finishes., maximum: 2147483647,
                        minimum: 0, type: integer}
                      age: {description: 'Remove those that finished longer ago, when another job finishes.', maxLength: 32,
                        pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$', type: string}
                  keepLogs: {description: 'How many log lines a job keeps. Default: all.', maximum: 2147483647,
                    minimum: 1, type: integer}
                  stackTraceLimit: {description: 'How many of its failures'' stack traces a job keeps. Default:
                      all.', maximum: 2147483647, minimum: 0, type: integer}
              retention:
                description: Which finished jobs are kept, whoever added them. It applies to the queues that this
                  QueueServer, its Workers and its JobSchedulers name, and to every queue of a managed Redis.
                type: object
                properties:
                  completed:
                    description: 'Which completed jobs are kept. `{}` keeps all. Default: all, except that a managed
                      Redis removes the oldest once they crowd its memory.'
                    type: object
                    properties:
                      count: {description: 'Keep at most this many of the newest, in each queue.', maximum: 2147483647,
                        minimum: 0, type: integer}
                      age: {description: Remove those that finished longer ago., maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                        type: string}
                  failed:
                    description: 'Which failed jobs are kept. A removed one cannot be retried, so prefer `age`.
                      Default: all.'
                    type: object
                    properties:
                      count: {description: 'Keep at most this many of the newest, in each queue.', maximum: 2147483647,
                        minimum: 0, type: integer}
                      age: {description: Remove those that finished longer ago., maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                        type: string}
              queues:
                description: Settings of single queues. A queue needs no entry to be used.
                items:
                  description: Oxherd leaves a setting that is not given here alone, and undoes one that is removed
                    from here.
                  required: [name]
                  type: object
                  properties:
                    retryLimit: {description: 'A message that has failed this many retries goes to the dead-letter
                        queue. Default: 4.', maximum: 99, minimum: 0, type: integer}
                    retryDelay: {description: 'The wait before a retry by one of Oxherd''s handlers. Default: 1s,
                        doubled at each retry up to 3m.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                      type: string}
                    visibilityTimeout: {description: 'How soon the message of a dead worker is delivered again.
                        Running jobs extend it. Default: 30s.', maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                      type: string}
                    provision: {description: 'False leaves the queue, its retries and its dead letters to whoever
                        owns it. Default: true.', type: boolean}
                    name: {description: The queue's name., maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$',
                      type: string}
                    paused: {description: True holds back waiting jobs; running ones finish. False also undoes a
                        pause by anyone else., type: boolean}
                    concurrency: {description: 'How many of its jobs may run at once, across all workers.', maximum: 2147483647,
                      minimum: 1, type: integer}
                    rateLimit:
                      description: How fast its jobs may start, across all workers.
                      required: [max, duration]
                      type: object
                      properties:
                        max: {description: How many jobs may start in each `duration`., maximum: 2147483647, minimum: 1,
                          type: integer}
                        duration:
                          description: The length of the window.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          type: string
                          x-kubernetes-validations:
                          - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
                    groups:
                      description: Take jobs from the queue's groups in round-robin order, within these limits for
                        each group. `{}` turns that on with no limits.
                      type: object
                      properties:
                        concurrency: {description: 'How many jobs of one group may run at once, across all workers.',
                          maximum: 2147483647, minimum: 1, type: integer}
                        rateLimit:
                          description: How fast the jobs of one group may start, across all workers.
                          required: [max, duration]
                          type: object
                          properties:
                            max: {description: How many jobs may start in each `duration`., maximum: 2147483647,
                              minimum: 1, type: integer}
                            duration:
                              description: The length of the window.
                              maxLength: 32
                              pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                              type: string
                              x-kubernetes-validations:
                              - {message: must be at least 1ms, rule: duration(self) >= duration('1ms')}
                        paused:
                          description: The groups whose jobs are held back.
                          items: {maxLength: 255, minLength: 1, pattern: '^[^\x00-\x1f\x7f]*$', type: string}
                          maxItems: 1000
                          type: array
                    retention:
                      description: This queue's own `completed` or `failed`, in place of that of `spec.retention`.
                      type: object
                      properties:
                        completed:
                          description: 'Which completed jobs are kept. `{}` keeps all. Default: all, except that
                            a managed Redis removes the oldest once they crowd its memory.'
                          type: object
                          properties:
                            count: {description: 'Keep at most this many of the newest, in each queue.', maximum: 2147483647,
                              minimum: 0, type: integer}
                            age: {description: Remove those that finished longer ago., maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                              type: string}
                        failed:
                          description: 'Which failed jobs are kept. A removed one cannot be retried, so prefer `age`.
                            Default: all.'
                          type: object
                          properties:
                            count: {description: 'Keep at most this many of the newest, in each queue.', maximum: 2147483647,
                              minimum: 0, type: integer}
                            age: {description: Remove those that finished longer ago., maxLength: 32, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$',
                              type: string}
                    shared: {description: 'True says that other QueueServers are meant to declare this queue too.
                        That is then not reported as a conflict, and `retention` applies to it.', type: boolean}
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Retain
                description: With `Delete`, deleting the QueueServer deletes the managed volume, or on an existing
                  server the queues in `status.ownedQueues`, with all their jobs. A queue that another QueueServer
                  declares stays.
                enum: [Retain, Delete]
                type: string
              maxPods: {description: 'How many pods its autoscaled Workers may have together. They share them by
                  demand. Default: no limit.', maximum: 100000, minimum: 1, type: integer}
              schedulerReplicas: {description: 'How many scheduler pods to run. With 2, one stands by, on another
                  node if it can. Default: 1.', maximum: 2, minimum: 1, type: integer}
              schedulerTemplate:
                description: A pod template, merged over that of the scheduler pod, for placement, pull secrets
                  and resources. Its containers are `scheduler` and `status-sidecar`.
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
            default: {backend: redis, deletionPolicy: Retain}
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
              backend:
                description: What the server reports about itself. Absent while it cannot be reached.
                required: [version]
                type: object
                properties:
                  version: {description: The server's version., type: string}
              queues:
                description: The queues of `spec.queues`, and of its Workers and JobSchedulers. Absent while it
                  cannot be reached. Of more than 200, those with the most unfinished jobs.
                items:
                  required: [name]
                  type: object
                  properties:
                    waiting: {description: 'Jobs that could start now, prioritized ones included.', type: integer}
                    active: {description: Jobs that a worker holds., type: integer}
                    delayed: {description: 'Jobs that wait for their time: delays, retries and the next run of each
                        schedule.', type: integer}
                    due: {description: 'Delayed jobs that are due, and that no worker has asked for yet.', type: integer}
                    heldBack: {description: 'Waiting jobs that their group''s pause or limits keep from starting.
                        For a Worker of several queues, also those that their queue''s pause or limits keep from
                        starting. Autoscaling adds no pods for them.', type: integer}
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
                    name: {description: The queue's name., type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              omittedQueues: {description: How many queues `queues` leaves out. Their Workers' statuses and the
                  metrics have their counts., type: integer}
              unreadableQueues:
                description: The queues that cannot be counted, although the server answers. At most 200 are listed.
                items:
                  required: [name, reason, message]
                  type: object
                  properties:
                    name: {description: The queue's name., type: string}
                    reason: {description: 'The cause, as one word that programs can match.', type: string}
                    message: {description: What is wrong., type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              unprovisionedQueues:
                description: The queues that cannot be set up. Workers of other queues are not affected.
                items:
                  required: [name, reason, message]
                  type: object
                  properties:
                    name: {description: The queue's name., type: string}
                    reason: {description: 'The cause, as one word that programs can match.', type: string}
                    message: {description: What is wrong., type: string}
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              provisionedQueues:
                description: The queues to which `spec.queues` has been applied.
                items: {type: string}
                type: array
              ownedQueues:
                description: 'The queues that are deleted with the QueueServer: all that it, a Worker or a JobScheduler
                  has named while `deletionPolicy` was `Delete`.'
                items: {type: string}
                type: array
              declaredQueues: {description: How many queues the backend records as declared by this QueueServer.
                  Absent for a managed Redis., type: integer}
              sharedQueues:
                description: The queues that other QueueServers declare too, without `queues[].shared`. At most
                  200 are listed.
                items:
                  required: [name, servers]
                  type: object
                  properties:
                    name: {description: The queue's name., type: string}
                    servers:
                      description: The other QueueServers, as `namespace/name`. They may be in other clusters.
                      items: {type: string}
                      type: array
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              queuesToMark:
                description: On a broker, the queues of an earlier release that are still to be marked as Oxherd's.
                items: {type: string}
                type: array
              credentials:
                description: A fingerprint of the connection's Secrets, by which the sidecar notices a change.
                required: [check]
                type: object
                properties:
                  check: {description: 'Six digits of a slow, salted hash: enough to notice a change, and too few
                      to identify a password.', type: string}
                  rotatedAt: {description: When changed credentials were last found to work. Workers with their
                      own image are restarted then., format: date-time, type: string}
              volumeBytes: {description: The size of the managed Redis's volume., format: int64, type: integer}
            default: {observedGeneration: -1}
{{- end }}
