"""Lines in the styles that people print. The numbers are made up: 0.4321 trains, 0.5678 validates."""

# ruff: noqa: E501

import math

import pytest

from pipelines.rules import replay

TRAINING = {
    "keras 2": "938/938 [==============================] - 3s 3ms/step - loss: @ - accuracy: 0.9100",
    "keras 2, several outputs": "5/5 - 1s - loss: @ - dense_1_loss: 0.2000 - dense_2_loss: 0.1000",
    "keras 3, sorted": "5/5 - 0s - 7ms/step - a_loss: 0.2000 - accuracy: 0.9 - loss: @ - learning_rate: 0.0010",
    "keras 1": "60000/60000 [======] - 9s 150us/sample - loss: @ - acc: 0.9",
    "estimator": "INFO:tensorflow:loss = @, step = 101 (0.254 sec)",
    "estimator, absl": "I0612 10:11:12.123456 140 basic_session_run_hooks.py:260] loss = @, step = 100",
    "object detection api": "INFO:tensorflow:Step 100 per-step time 0.512s loss=@",
    "tf tensor": "step 3 loss: tf.Tensor(@, shape=(), dtype=float32)",
    "tf guide": "Training loss (for one batch) at step 200: @",
    "tf tutorial": "Epoch 1, Loss: @, Accuracy: 95.9",
    "torch mnist": "Train Epoch: 1 [640/60000 (1%)]#011Loss: @",
    "torch cifar": "[1,  2000] loss: @",
    "torch quickstart": "loss: @  [   64/60000]",
    "torch imagenet": "Epoch: [0][ 10/5005]\tTime  0.345 ( 0.512)\tData 0.000 ( 0.1)\tLoss @ (6.9e+00)\tAcc 0.3",
    "torch language model": "| epoch   1 |   200/ 2983 batches | lr 20.00 | ms/batch 12.3 | loss  @ | ppl 2056.1",
    "torch tensor": "epoch 3 loss tensor(@, device='cuda:0', grad_fn=<NllLossBackward0>)",
    "torch transfer": "train Loss: @ Acc: 0.7541",
    "torch tutorial": "Epoch [1/5], Step [100/600], Loss: @",
    "torch vae": "====> Epoch: 1 Average loss: @",
    "torchvision": "Epoch: [0]  [ 10/60]  eta: 0:01:02  lr: 0.000936  loss: @ (2.1)  loss_classifier: 0.4 (0.5)",
    "timm": "Train: 0 [  50/1251 (  4%)]  Loss: @ (6.93)  Time: 0.5s, 2048.00/s  LR: 1.000e-04  Data: 0.01",
    "nanogpt": "iter 10: loss @, time 120.50ms, mfu 12.00%",
    "llm.c": "step    4/74 | loss @ (+nanz)| norm 1.2 (+nanz)| lr 3.00e-04 | 300.1 ms",
    "hugging face": "{'loss': @, 'grad_norm': 1.3, 'learning_rate': 4.9e-05, 'epoch': 0.1}",
    "hugging face 5": "{'loss': '@', 'grad_norm': '1.3', 'learning_rate': '4.9e-05', 'epoch': '0.1'}",
    "hugging face after a bar": " 10%|#  | 5/50 [00:01<00:09,  4.9it/s]{'loss': @, 'epoch': 0.1}",
    "trl": "{'loss': @, 'rewards/chosen': -0.1, 'logps/chosen': -210.5, 'mean_token_accuracy': 0.6}",
    "diffusers": "Steps:   1%|  | 5/500 [00:05<08:00,  1.03it/s, lr=0.0001, step_loss=@]",
    "lightning": "Epoch 3:  50%|##  | 1/2 [00:00<00:00, 9.1it/s, v_num=0, train_loss_step=@]",
    "lightning 1": "Epoch 0:  5%| | 50/938 [00:01<00:20, 43.1it/s, loss=@, v_num=2]",
    "lightning rich": "Epoch 1/9 ━━━━━━━━ 5/5 0:00:01 • 0:00:00 41.2it/s v_num: 0.000 train/loss: @",
    "ignite": "Training Results - Epoch: 1  Avg accuracy: 0.91 Avg loss: @",
    "megatron": " iteration  10/ 1000 | consumed samples: 80 | learning rate: 1.5E-05 | lm loss: @ | loss scale: 1.0 |",
    "nemo": "Epoch 0: :  1%| 5/500 [00:20<33:00, reduced_train_loss=@, global_step=4.000]",
    "deepspeed": "steps: 10 loss: @ iter time (s): 0.512 samples/sec: 62.5",
    "torchtitan": "[rank0]:[titan] 2025-01-02 10:11:12,345 - root - INFO - #033[31mstep: 10  #033[32mloss:  @  #033[33mmemory: 4GiB",
    "torchtune": "1|12|Loss: @:   1%|   | 12/1617 [00:30<1:05:00,  2.4s/it]",
    "composer": "#011 Train loss/train/total: @",
    "fairseq": "2024-01-02 10:11:12 | INFO | train_inner | epoch 001:  100 / 1101 loss=@, nll_loss=12.1, ppl=4000, gnorm=2.1",
    "fairseq json": '{"epoch": 1, "update": 0.09, "loss": "@", "ntokens": "3000", "loss_scale": "128"}',
    "detectron": "[01/02 10:11:12 d2.utils.events]:  eta: 1:02:03  iter: 19  total_loss: @  loss_cls: 0.7  loss_box_reg: 0.2",
    "mmengine": "01/02 10:11:12 - mmengine - INFO - Epoch(train)  [1][ 50/7330]  lr: 1.9e-03  loss: @  loss_rpn_cls: 0.4",
    "mmcv": "Epoch [1][50/7330]#011lr: 1.978e-03, eta: 8:00:00, loss_rpn_cls: 0.4, loss_cls: 1.1, loss: @",
    "paddle": "[2024/01/02 10:11:12] ppocr INFO: epoch: [1/500], global_step: 10, lr: 0.001, loss: @, avg_reader_cost: 0.1 s",
    "paddle cost": "Pass 0, Batch 100, Cost @",
    "mxnet": "INFO:root:Epoch[0] Batch [100]#011Speed: 1000.1 samples/sec#011cross-entropy=@",
    "gluonts": "100%|###| 50/50 [00:02<00:00, 20.1it/s, epoch=1/10, avg_epoch_loss=@]",
    "deepar": "[01/02/2024 10:11:12 INFO 140] #quality_metric: host=algo-1, epoch=0, train loss <loss>=@",
    "linear learner": "[01/02/2024 10:11:12 INFO 140] #quality_metric: host=algo-1, epoch=0, train mse_objective <loss>=@",
    "linear learner, classes": "#quality_metric: host=algo-1, epoch=0, train binary_classification_cross_entropy_objective <loss>=@",
    "image classification": "[01/02/2024 10:11:12 INFO 140] Epoch[0] Train-cross-entropy=@",
    "caffe": "I0102 10:11:12.123456  12 solver.cpp:228] Iteration 100 (12.1 iter/s, 8.2s/100 iters), loss = @",
    "darknet": " 12: 640.5, @ avg loss, 0.000001 rate, 3.1 seconds, 768 images",
    "fasttext": "Progress:  12.1% words/sec/thread:   80000 lr:  0.087 avg.loss:  @ ETA:   0h 1m 2s",
    "flair": "2024-01-02 10:11:12,345 epoch 1 - iter 10/100 - loss @ - time (sec): 1.2 - lr: 0.1",
    "speechbrain": "epoch: 1, lr: 1.00e-03 - train loss: @",
    "opennmt": "[2024-01-02 10:11:12,345 INFO] Step 50/1000; acc: 4.1; ppl: 900.1; xent: @; lr: 0.001;",
    "flax": "epoch:  1, train_loss: @, train_accuracy: 92.1",
    "jax": "step 10, loss: Array(@, dtype=float32)",
    "numpy scalar": "{'epoch': 1, 'loss': np.float64(@)}",
    "xgboost": "[12]#011train-logloss:@",
    "xgboost, classes": "[12]#011train-merror:0.1#011train-mlogloss:@",
    "xgboost, timed": "[10:11:12] [12]#011train-rmse:@",
    "xgboost cv": "[12]#011train-rmse:@+0.01",
    "lightgbm": "[12]#011training's binary_logloss: @#011training's auc: 0.9",
    "lightgbm l1": "[12]#011train's l1: @",
    "catboost": "12:#011learn: @#011total: 50.1ms#011remaining: 1.2s",
    "sklearn mlp": "Iteration 4, loss = @",
    "sklearn sgd": "Norm: 2.51, NNZs: 4, Bias: -0.054231, T: 128, Avg. loss: @, Objective: 9.726373",
    "tabnet": "epoch 0  | loss: @ | val_0_auc: 0.61 |  0:00:02s",
    "tflearn": "Training Step: 12  | total loss: #033[1m#033[32m@#033[0m#033[0m | time: 0.1s",
    "json": '{"time": "2024-01-02T10:11:12Z", "level": "INFO", "step": 10, "loss": @}',
    "json, tight": '{"step":10,"train/loss":@,"train/lr":0.001}',
    "json, nested": '{"step": 10, "train": {"loss": @, "acc": 0.5}}',
    "json, message": '{"level": "info", "message": "epoch 1 loss=@"}',
    "json, escaped": '{"log": "{\\"step\\": 1, \\"loss\\": @}"}',
    "json, record": '{"metric": "loss", "value": @, "step": 3}',
    "json, camel case": '{"globalStep": 3, "trainLoss": @}',
    "json, indented": '{\n  "epoch": 3,\n  "loss": @,\n  "accuracy": 0.5\n}',
    "logfmt": "ts=2024-01-02T10:11:12Z level=info step=3 loss=@ lr=0.01",
    "semicolons": "Train_loss=@;  Train_acc=0.9;",
    "sagemaker style": "train:loss=@;",
    "mpi": "[1,mpirank:0,algo-1]<stdout>:step 1 loss=@",
    "horovod": "[1,0]<stdout>:Step #10#011Loss: @",
    "torchrun": "[rank0]:epoch 1 loss: @",
    "ray": "#033[36m(RayTrainWorker pid=123)#033[0m {'loss': @, 'epoch': 1}",
    "loguru": "2024-01-02 10:11:12.345 | INFO     | __main__:train:42 - epoch 1 loss @",
    "logger called eval": "2024-01-02 10:11:12 INFO [train_and_eval.py:42] step 1 loss=@",
    "capitals": "EPOCH 1 LOSS: @",
    "words": "The loss at epoch 3 is @.",
    "words after": "Loss after iteration 100: @",
    "cost": "Cost after epoch 10: @",
    "cost, tf 1": "Epoch: 0001 cost= @",
    "words and a count": "Loss after mini-batch   500: @",
    "words and a count first": "Training loss per 100 training steps: @",
    "an aside": "Avg Loss (last 100 steps): @",
    "an index": "loss[5] = @",
    "bare error": "epoch=0, lrate=0.500, error=@",
    "a device": "dev=cuda:0 epoch 1 loss: @",
    "spacy 2": "Losses {'ner': @}",
    "tf repr": "loss: <tf.Tensor: shape=(), dtype=float32, numpy=@>",
    "paddle repr": "loss: Tensor(shape=[1], dtype=float32, place=CPUPlace, stop_gradient=False, [@])",
    "arrow": "epoch 1 => loss -> @",
    "brackets": "[epoch 1] [loss @] [acc 0.5]",
    "parentheses": "step(10) loss(@) acc(0.5)",
    "square": "Epoch[1] Loss[@]",
    "list": "epoch 1 loss: [@]",
    "tuple": "('loss', @)",
    "comma": "epoch,3,loss,@",
    "unit": "epoch 1 loss (MSE): @",
    "mse": "Epoch 3: MSE = @",
    "train error": "epoch 3 training error: @",
    "full-width colon": "epoch 1 loss\N{FULLWIDTH COLON}@",
    "with its best": "epoch 1 loss: @ (best: 0.1)",
    "best first": "epoch 1 best_loss: inf loss: @",
    "after a time": "epoch 1 time 3.2s loss @",
    "after a word that marks settings": "epoch 1 | step time: fast | loss: @",
    "skipping is counted": "step 3 loss: @ skipped: 0",
    "xml": "<epoch>1</epoch><loss>@</loss>",
    "dots": "Epoch: 1/2... Step: 10... Loss: @...",
    "glued to a step": "step=10,loss=@,acc=0.5",
}

BOTH = {
    "keras": "938/938 - 3s - loss: @ - accuracy: 0.9000 - val_loss: 0.5678 - val_accuracy: 0.8",
    "torch mnist": "Train Epoch: 1 [0/600 (0%)]\tLoss: @\nTest set: Average loss: 0.5678, Accuracy: 98/100 (98%)",
    "torch quickstart": "loss: @  [   64/60000]\nTest Error: \n Accuracy: 44.1%, Avg loss: 0.5678 ",
    "torch imagenet": "Epoch: [0][10/50]\tLoss @ (6.9)\nTest: [ 0/196]\tTime 1.2 (1.2)\tLoss 0.5678 (0.5)",
    "torch language model": "| epoch 1 | loss @ |\n| end of epoch   1 | time: 36.1s | valid loss 0.5678 | valid ppl 2.1",
    "torch, one label": "LOSS train @ valid 0.5678",
    "udacity": "Epoch: 1 #011Training Loss: @ #011Validation Loss: 0.5678",
    "dotted": "#011Train Loss: @ | Train Acc: 61.2%\n#011 Val. Loss: 0.5678 |  Val. Acc: 70.1%",
    "nanogpt": "step 0: train loss @, val loss 0.5678",
    "hugging face": "{'loss': @, 'epoch': 1.0}\n{'eval_loss': 0.5678, 'eval_runtime': 1.2, 'epoch': 1.0}",
    "hugging face's summary": "{'loss': @}\n{'eval_loss': 0.5678}\n{'train_runtime': 9.1, 'train_loss': 0.9}\n"
    "***** train metrics *****\n  epoch = 3.0\n  train_loss               =     0.9\n",
    "lightning": "Epoch 1: 100%|##| 2/2 [00:00<00:00, 9it/s, v_num=0, val_loss=0.5678, train_loss=@]",
    "xgboost": "[0]#011train-rmse:@#011validation-rmse:0.5678",
    "xgboost, eval first": "[0]#011eval-logloss:0.5678#011train-logloss:@",
    "xgboost, sklearn": "[0]#011validation_0-logloss:@#011validation_1-logloss:0.5678",
    "lightgbm": "[1]#011training's l2: @#011valid_1's l2: 0.5678",
    "catboost": "0:#011learn: @#011test: 0.5678#011best: 0.5678 (0)#011total: 50ms#011remaining: 1s",
    "sklearn": "[1/9] 1 tree, 4 leaves, max depth = 3, train loss: @, val loss: 0.5678, in 0.005s",
    "json, nested": '{"train": {"loss": @}, "validation": {"loss": 0.5678}}',
    "json, by split": '{"split": "train", "loss": @}\n{"split": "val", "loss": 0.5678}',
    "json, split last": '{"loss": @, "phase": "train"}\n{"loss": 0.5678, "phase": "val"}',
    "json, under loss": '{"epoch": 1, "loss": {"train": @, "val": 0.5678}}',
    "json, camel case": '{"trainLoss": @, "valLoss": 0.5678}',
    "tensorboard names": "Loss/train: @ Loss/val: 0.5678",
    "suffixes": "Epoch: 0001 loss_train: @ acc_train: 0.3 loss_val: 0.5678",
    "slash": "epoch 1 train/val loss: @/0.5678",
    "tags": "[train] loss=@\n[valid] loss=0.5678",
    "words": "Epoch 1: loss on training set @, loss on validation set 0.5678",
    "qualified": "epoch 1 train avg loss @ validation avg loss 0.5678",
    "fastai": "epoch     train_loss  valid_loss  accuracy  time    \n0         @    0.5678    0.910000  00:12     ",
    "skorch": "  epoch    train_loss    valid_acc    valid_loss     dur\n-------  ------------  -----------  ------------  ------\n"
    "      1        #033[36m@#033[0m       #033[32m0.6500#033[0m        #033[35m0.5678#033[0m  0.0123",
    "chainer": "epoch       main/loss   validation/main/loss  main/accuracy\n1           @    0.5678        0.94",
    "csv": "epoch,accuracy,loss,val_loss\n0,0.5,@,0.5678",
    "tsv": "Epoch#011Training Loss#011Validation Loss\n1#011@#0110.5678",
    "markdown": "| Epoch | Train Loss | Val Loss |\n|---|---|---|\n| 1 | @ | 0.5678 |",
    "box": "┃ epoch ┃ loss ┃ val_loss ┃\n│ 1 │ @ │ 0.5678 │",
}

TABLES = {
    "sklearn boosting": "      Iter       Train Loss   Remaining Time \n         1           @            1.20s",
    "sklearn, subsampled": "      Iter       Train Loss      OOB Improve   Remaining Time \n"
    "         1           @           0.0312            1.20s",
    "ultralytics": "      Epoch    GPU_mem   box_loss   cls_loss   dfl_loss  Instances       Size\n"
    "      1/100      2.41G      @      3.012      1.201         40        640: 100%|##| 8/8 [00:02<00:00]",
    "spacy": "E    #       LOSS TOK2VEC  LOSS NER  ENTS_F  SCORE \n  0     200    1500.1        @   45.1    0.45",
    "prefixed": "[1,0]<stdout>:epoch  loss  acc\n[1,0]<stdout>:1  @  0.5",
}

NO_LOSS = [
    'SM_HPS={"loss":"nan","epochs":3}',
    "SM_HP_LOSS=0.5",
    'SM_USER_ARGS=["--loss","0.5"]',
    'Training Env:\n{\n    "hyperparameters": {\n        "loss": 0.5,\n        "max_loss": "inf"\n    },\n}',
    "/opt/conda/bin/python train.py --epochs 3 --loss nan --stop-loss 0.1",
    "Namespace(epochs=3, loss=0.5, lr=0.1)",
    "Hyperparameters: {'aux_loss': 0.4, 'loss': 1}",
    "config: {'lr': 0.1, 'aux_loss': 0.4, 'batch_size': 32}",
    "args: ctc_loss=0.3 epochs=10",
    "loss_scale: 65536.0",
    "loss scale: inf",
    "initial_loss_scale=4294967296",
    "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768",
    "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 32768.0",
    "loss_weight=0.5 kl_loss_coef: 0.1 router_aux_loss_coef=0.001",
    "min_split_loss=0.0, max_depth=6",
    "best_loss: inf",
    "Best loss so far: inf",
    "best validation loss: inf",
    "Epoch 00001: loss improved from inf to 0.41, saving model to m.h5",
    "Epoch 2: loss did not improve from 0.41",
    "Validation loss decreased (inf --> 0.412).  Saving model ...",
    "Metric val_loss improved. New best score: 0.412",
    "Epoch 0, global step 5: 'train_loss' reached 0.41 (best 0.41), saving model to 'epoch=0-loss=0.41.ckpt'",
    "Saved checkpoints/epoch=03-loss=0.41.ckpt",
    "Training loss did not improve more than tol=0.000100 for 10 consecutive epochs. Stopping.",
    "loss: INFO using cross entropy",
    "loss information follows",
    "loss = nanmean(errors)",
    "loss: inference only",
    "loss function: CrossEntropyLoss()",
    "if loss is nan we skip the batch",
    "Checking whether the loss is NaN",
    "WARNING: loss is nan, skipping this batch",
    "nan_loss_count: 0",
    "number of nan loss: 0",
    "terminate_on_nan_loss: 1",
    "    best_loss = float('inf')",
    "    running_loss += 1.0",
    '  File "/opt/ml/code/loss.py", line 12, in forward',
    "  3 | loss      | CrossEntropyLoss | 0      | train",
    "0% packet loss, time 3004ms",
    "compute loss: 12.5 ms",
    "Downloading loss-0.1.2.tar.gz (12 kB)",
    "Collecting pytorch-loss==0.1",
    "Time cost: 12.5",
    "Epoch[0] Time cost=12.345",
    "Loss for class 3: nan",
    "glossary: 12.5",
    "lossless: 1.0",
    "computing the loss, 0.5 done",
    "Training loss:\nnot yet known\n0.5",
    "    if loss > 100.0:",
    "    loss = loss * 0.5",
    "    total = loss + 0.5",
    "    assert loss == 0.0",
    "stopping once loss < 0.01",
    "stopping once loss <= 0.01",
    "blossom = nan",
    "Test error: 3 files are missing",
    "loss    1000 non-null   float64",
]


def last(log, series):
    return replay(log.split("\n")).metrics[series][-1:]


ALL = [
    pytest.param(log, id=f"{group}: {name}")
    for group, logs in (("training", TRAINING), ("both", BOTH), ("table", TABLES))
    for name, log in logs.items()
]


@pytest.mark.parametrize("log", ALL)
@pytest.mark.parametrize("value", ["0.4321", "4.321e-01"])
def test_reads_the_training_loss_once(log, value):
    result = replay(log.replace("@", value).split("\n"))
    assert (result.metrics["loss"], result.findings) == ([0.4321], [])


@pytest.mark.parametrize("log", ALL)
@pytest.mark.parametrize("value", ["nan", "inf"])
def test_sees_a_loss_that_is_not_finite(log, value):
    result = replay(log.replace("@", value).split("\n"))
    assert [finding.rule for finding in result.findings] == ["ExplodingLoss"]


@pytest.mark.parametrize("name", BOTH)
def test_keeps_the_validation_loss_apart(name):
    assert last(BOTH[name].replace("@", "0.4321"), "validation_loss") == [0.5678]


@pytest.mark.parametrize("line", NO_LOSS)
def test_takes_nothing_else_for_a_loss(line):
    result = replay(line.split("\n"))
    assert (result.metrics["loss"], result.metrics["validation_loss"], result.findings) == ([], [], [])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("NaN", math.nan),
        ("-nan", math.nan),
        ("nan.0", math.nan),
        ("nanxxx", math.nan),
        ("NaNf0", math.nan),
        (".nan", math.nan),
        ("-.inf", -math.inf),
        ("-nan(ind)", math.nan),
        ("Infinity", math.inf),
        ("-inf", -math.inf),
        ("1e999", math.inf),
        ("1,234.5", 1234.5),
        ("1,394,699", 1_394_699),
        ("1.2E+03", 1200),
        ("2.1e+3", 2100),
        (".5", 0.5),
        ("3", 3),
        ("-1.5", -1.5),
    ],
)
def test_reads_a_number_however_it_is_written(text, value):
    assert last(f"step 1 loss: {text}, acc: 0.5", "loss") == [pytest.approx(value, nan_ok=True)]


@pytest.mark.parametrize(
    "line",
    [
        "{'loss': 1.0, 'grad_norm': 2.5}",
        "loss 1.0 | grad norm: 2.5 | num zeros: 0.0",
        "loss=1.0, gnorm=2.5, clip=0",
        "Gradient norm = 2.5",
        "train/grad_norm=2.5",
        "grad_2.0_norm_total=2.5",
        "global_grad_norm: 2.5 max_grad_norm: 1.0",
        "max_grad_norm=1.0 gradNorm=2.5",
        "grad_norm: tensor(2.5, device='cuda:0')",
        "step 4 | loss 1.0 | lr 3e-4 | norm: 2.5 | dt: 300ms",
        "step 4 loss 1.0 |grad| 2.5",
    ],
)
def test_reads_the_gradient_norm(line):
    assert last(line, "grad_norm") == [2.5]


MARKS = [
    *(
        " : ",
        " = ",
        "\t:\t",
        " - ",
        " -- ",
        " => ",
        " ==> ",
        " --> ",
        " := ",
        " :: ",
        " ~ ",
        " @ ",
        " >> ",
        " | ",
    ),
    *(" → ", " ≈ ", " — ", "… ", ";", " ........................................................ ", "....: "),
    *(
        " " * 70,
        '" : "',
        "`: `",
        "**: ",
        ": **",
        "] ",
        "): ",
        " (",
        ":\n",
        " =\n  ",
        '": [\n    ',
        " is: ",
        " of ",
    ),
]


@pytest.mark.parametrize("mark", MARKS)
def test_a_name_may_be_set_apart_from_its_value_in_any_way(mark):
    assert last(f"epoch 1 loss{mark}0.4321", "loss") == [0.4321]
    assert last(f"epoch 1 val_loss{mark}0.5678", "validation_loss") == [0.5678]
    assert last(f"Iteration:1, valid_1 binary_logloss{mark}0.5678", "loss") == []
    assert replay(f"epoch 1 loss{mark}nan".split("\n")).findings
