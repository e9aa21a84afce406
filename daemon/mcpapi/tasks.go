package mcpapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
)

// tasksExtension lets a client poll for a long run, so that its model need not. The SDK
// has no tasks, and a job is one already, so this file only gives it the extension's form.
const tasksExtension = "io.modelcontextprotocol/tasks"

type taskParams struct {
	mcp.ParamsBase
	TaskID string `json:"taskId"`
	// InputResponses are for tasks/update.
	InputResponses mcp.InputResponseMap `json:"inputResponses,omitempty"`
}

// acknowledgment is the least answer to a method of the extension's.
type acknowledgment struct {
	mcp.ResultBase
	ResultType string `json:"resultType"`
}

type task struct {
	acknowledgment
	TaskID        string    `json:"taskId"`
	Status        string    `json:"status"`
	CreatedAt     time.Time `json:"createdAt"`
	LastUpdatedAt time.Time `json:"lastUpdatedAt"`
	// TTL is null, since no time limits a task. It lasts as a handle does.
	TTL           *int                `json:"ttlMs"`
	PollInterval  int64               `json:"pollIntervalMs"`
	Result        *mcp.CallToolResult `json:"result,omitempty"`
	InputRequests mcp.InputRequestMap `json:"inputRequests,omitempty"`
}

// offersTasks is false for the earlier versions, whose tasks had another form.
func offersTasks(request *mcp.CallToolRequest) bool {
	capabilities := request.ClientCapabilities()
	return request.ProtocolVersion() >= firstStateless && capabilities != nil && capabilities.Extensions[tasksExtension] != nil
}

func workingTask(j *job, id, resultType string) *task {
	return &task{
		acknowledgment: acknowledgment{ResultType: resultType}, TaskID: id, Status: "working",
		CreatedAt: j.started.UTC(), LastUpdatedAt: j.started.UTC(), PollInterval: pollEvery.Milliseconds(),
	}
}

// answerWithTask replaces a result that holds a job, since a tool's handler can return no other type.
func answerWithTask(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		if answer, ok := result.(*mcp.CallToolResult); ok && answer != nil {
			if j, ok := answer.StructuredContent.(*job); ok {
				return workingTask(j, cmp.Or(j.storedID(), j.handle), "task"), nil
			}
		}
		return result, err
	}
}

func (c *connection) addTasks() error {
	return errors.Join(
		addTaskMethod(c, "tasks/get", getTask),
		addTaskMethod(c, "tasks/cancel", func(_ context.Context, _ call, j *job, _ string) *acknowledgment {
			j.dismissed.Store(true)
			_ = j.stop() // the task's status tells
			return &acknowledgment{ResultType: "complete"}
		}),
		// Its answers have been taken by then.
		addTaskMethod(c, "tasks/update", func(context.Context, call, *job, string) *acknowledgment {
			return &acknowledgment{ResultType: "complete"}
		}),
	)
}

func addTaskMethod[R mcp.Result](c *connection, method string, handle func(context.Context, call, *job, string) R) error {
	return mcp.AddReceivingCustomMethod(c.server, method, func(ctx context.Context, _ *mcp.ServerSession, params *taskParams) (none R, _ error) {
		api, err := c.open()
		if err != nil {
			return none, protocolError(err)
		}
		call, id := call{API: api, exchange: exchangeOf(ctx)}, cmp.Or(params, new(taskParams)).TaskID
		j, err := c.findJob(ctx, call, id)
		if err != nil {
			return none, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: withCode(err).Error()}
		}
		j.questions.take(params.InputResponses)
		return handle(ctx, call, j, id), nil
	})
}

func getTask(ctx context.Context, call call, j *job, id string) *task {
	t := workingTask(j, id, "complete")
	if !j.isDone() {
		if t.InputRequests = j.questions.requests(); t.InputRequests != nil {
			t.Status = "input_required"
		}
		return t
	}
	t.LastUpdatedAt = j.ended.UTC()
	if j.result.Status == client.StatusCanceled && j.dismissed.Load() {
		t.Status = "cancelled"
		return t
	}
	// A tool's error completes a task. Only an error of the protocol would fail it.
	answer, err := call.answer(ctx, j)
	if err != nil {
		answer = new(mcp.CallToolResult)
		answer.SetError(withCode(err))
	}
	t.Status, t.Result = "completed", answer
	return t
}
