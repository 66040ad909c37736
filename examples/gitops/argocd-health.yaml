# Teaches Argo CD when Oxherd's resources are healthy:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.oxherd.dev_QueueServer: &health |
    local status = obj.status or {}
    local found = {}
    for _, condition in ipairs(status.conditions or {}) do
      found[condition.type] = condition
    end
    local ready = found.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    if found.Stalled ~= nil and found.Stalled.status == "True" then
      return {status = "Degraded", message = ready.message}
    end
    if ready.status ~= "True" then
      return {status = "Progressing", message = ready.message}
    end
    if ready.reason == "Suspended" then
      return {status = "Suspended", message = ready.message}
    end
    return {status = "Healthy", message = ready.message}
  resource.customizations.health.oxherd.dev_Worker: *health
  resource.customizations.health.oxherd.dev_JobScheduler: *health
